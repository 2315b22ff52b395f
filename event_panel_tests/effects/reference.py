"""The event study, one event and one day at a time."""

import numpy as np
import pandas as pd


def wide_returns(prices):
    """By date and asset: the return since the last close, and whether the asset is a member."""
    close = prices.pivot(index="date", columns="asset", values="close")
    member = prices.pivot(index="date", columns="asset", values="member").eq(True)
    return (close / close.ffill().shift() - 1), member, close.notna()


def summed_returns(study, horizon, against="panel", benchmark=None):
    """Each asset event with a whole window, and its summed abnormal return in basis points."""
    returns, member, is_priced = wide_returns(study.prices)
    found = []
    for asset, events in study.sequences.query("scope == 'asset'").groupby("asset"):
        others = [each for each in returns if each not in (asset, benchmark)]
        market = returns[others].where(member[others]).mean(axis=1)
        if against != "panel" and benchmark:
            market = returns[benchmark]
        own, market = returns[asset].fillna(0).to_numpy(), market.to_numpy()
        priced = is_priced[asset].to_numpy()
        for event in events[events["session"].isin(returns.index)].itertuples():
            at = returns.index.get_loc(event.session)
            if asset == benchmark or at + horizon >= len(own) or not (member[asset].iloc[at] and priced[at + horizon]):
                continue
            beta = 1
            if against == "beta":
                # Day 0 of a price rule is the session before the first close that sees it.
                days = [day for day in range(max(at - 271, 1), at - 21) if priced[day] and priced[day - 1]]
                if len(days) < 120:
                    continue
                beta = np.polyfit(market[days], own[days], 1)[0]
            total = sum(own[day] - beta * market[day] for day in range(at + 1, at + horizon + 1))
            found.append((event.event, asset, event.session, 1e4 * total))
    return pd.DataFrame(found, columns=["event", "asset", "session", "bp"])


class SlowStudy:
    """Every model over a window around day 0, from wide frames and statsmodels. No asset has a gap."""

    def __init__(self, close, factors, bouncing):
        self.returns, self.factors = close / close.shift() - 1, factors
        self.corrected = self.returns.copy()
        self.corrected[bouncing] *= 1 + self.returns[bouncing].shift().fillna(0)

    def parts(self, returns, asset, model):
        """What is subtracted as it is, and what is subtracted times a loading."""
        others = returns.drop(columns=asset).mean(axis=1)
        if model == "factors":
            return self.factors["RF"], self.factors.drop(columns="RF")
        return (others, returns[[]]) if model == "panel" else (0 * others, others.to_frame())

    def event(self, asset, day_0, model, first, last):
        """The event's figures, or None if its estimation window is too short."""
        import statsmodels.api as sm

        own = self.returns[asset].to_numpy()
        (base, series), (tested_base, tested_series) = (
            [part.to_numpy() for part in self.parts(each, asset, model)] for each in (self.returns, self.corrected)
        )
        before = np.arange(max(day_0 - 270, 1), day_0 - 20)
        if len(before) < 120:
            return None
        design = np.column_stack([np.ones(len(own)), series])
        fit = sm.OLS((own - base)[before], design[before]).fit()
        has_intercept = model in ("market_model", "factors")
        normal = base + series @ fit.params[1:] + has_intercept * fit.params[0]
        days = [day for day in range(day_0 + first, day_0 + last + 1) if not np.isnan(own[day])]  # to the last price
        tested = self.corrected[asset].to_numpy() - tested_base - tested_series @ fit.params[1:]
        sums = design[day_0 + first : day_0 + last + 1].sum(axis=0)
        variance = fit.scale * (last - first + 1) + has_intercept * sums @ fit.cov_params() @ sums
        return {
            "day_0": day_0,
            "car": (own - normal)[days].sum(),
            "bhar": np.prod(1 + own[days]) - np.prod(1 + normal[days]),
            "tested": tested[days].sum(),
            "scar": (own - normal)[days].sum() / np.sqrt(variance),
            "freedom": fit.df_resid,
            "abnormal": pd.Series(own - normal, np.arange(len(own)) - day_0).dropna(),
        }


def classic_tests(events, first, last, around):
    """The six statistics, from the figures of `SlowStudy.event`. Ranks are over the estimation and `around`."""
    from scipy import stats

    count, before = len(events), pd.DataFrame([each.reindex(range(-270, -20)) for each in events["abnormal"]])
    bmp = stats.ttest_1samp(events["scar"], 0).statistic
    centred = before.sub(before.mean(axis=1), axis=0).fillna(0).to_numpy()
    same_day = np.equal.outer(*[events["day_0"].to_numpy()] * 2)
    correlation = ((np.corrcoef(centred) * same_day).sum() - count) / (count * (count - 1))
    ranked = pd.DataFrame([each.reindex([*range(-270, -20), *around]) for each in events["abnormal"]])
    ranks = ranked.rank(axis=1).div(ranked.count(axis=1) + 1, axis=0) - 0.5
    daily = ranks.sum() / np.sqrt(ranks.count())
    share = ((before > 0).sum(axis=1) / before.count(axis=1)).mean()
    return {
        "t": stats.ttest_1samp(events["car"], 0).statistic,
        "patell": events["scar"].sum() / np.sqrt((events["freedom"] / (events["freedom"] - 2)).sum()),
        "bmp": bmp,
        "kolari_pynnonen": bmp * np.sqrt((1 - correlation) / (1 + (count - 1) * correlation)),
        "rank": daily.loc[first:last].sum() / np.sqrt((last - first + 1) * (daily**2).mean()),
        "sign": ((events["car"] > 0).sum() - count * share) / np.sqrt(count * share * (1 - share)),
    }
