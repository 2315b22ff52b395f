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
                days = [day for day in range(max(at - 269, 1), at - 19) if priced[day] and priced[day - 1]]
                if len(days) < 120:
                    continue
                beta = np.polyfit(market[days], own[days], 1)[0]
            total = sum(own[day] - beta * market[day] for day in range(at + 1, at + horizon + 1))
            found.append((event.event, asset, event.session, 1e4 * total))
    return pd.DataFrame(found, columns=["event", "asset", "session", "bp"])
