"""A holder's return from all that a price file says of it. Each account of a day's return is checked against the rest.

A step is the log of what an account adds to the day's change of the quoted close: log(2) for a split of 2 for 1.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

import bottleneck as bn
import numpy as np

from event_panel.core.errors import Fault, Refusal
from event_panel.core.series import Array
from event_panel.sources.observations import Observations
from event_panel.sources.padding import trailing_sum

FACTORS = {"price_factor": -1, "return_factor": 1, "share_factor": -1}  # whether each divides or multiplies
OWN_RETURN = "own_return"  # returns beside a close. They may be the user's own sums, so they correct nothing
STATED = ("previous_close", "change", OWN_RETURN)
IMPLIED = "implied"  # the column of the steps that the stated returns show beyond doubt
DISAGREEMENT = 0.05  # between two accounts of a day's return, in logs
SPLIT_AT_LEAST = np.log(1.2)
RECENT = 20  # the rows on which a stated return has to have agreed with the closes
CLEAR, DOUBTFUL = 8, 4  # usual daily moves, by which another reading of a record fits the closes better
USUAL = 0.01, 0.02  # the least and the most that count as a usual move
NOISE = 0.005  # a smaller step is not judged

# What follows from closes that fit another reading of a record: of a split, and of a factor.
_RAW = ("shows it, so the prices are raw. Set prices.adjusted: false",) * 2
_TWICE = (
    "does not show it, so it would be applied twice. If the closes are adjusted, set prices.adjusted: true",
    "does not show it, so it would be applied twice. If the closes are adjusted, set prices.columns: {ROLE: null}",
)
_OTHER_WAY = (
    "moves the other way. Write new shares for each old one: 2 for 2-for-1",
    "moves the other way. In prices.columns, a price_factor divides the close and a return_factor multiplies it",
)
_WHICH = (
    "In prices.columns, name a column of total returns as {return: HEADER}, or give a wrong column's role as null. "
    "Otherwise set prices.adjusted: false for raw closes with dividends, or settle the day in prices.jumps"
)
SUBTRACTED = (
    "A vendor that subtracts dividends from past closes makes all the returns too large, and the earliest closes may "
    "be negative. Export raw prices with their splits and dividends, or prices that are adjusted by ratio"
)
_PAID = "the close with its dividend"


class Contradiction(Refusal):
    """The file is not what the recipe's `adjusted` says."""


def with_stated_steps(rows: Observations, session: Array, is_open: Array) -> tuple[Observations, list[str]]:
    """The rows with steps in their STATED columns, and IMPLIED; and the columns that do not follow the closes at all.

    A column counts only while it has been agreeing with the closes, so one that is shifted corrects nothing. Nor does
    a row after a missing session, whose return may start from a close that the file lacks.
    """
    columns, unrelated = {name: values for name, values in rows.columns.items() if name not in STATED}, []
    for role in (role for role in STATED if role in rows.columns):
        close = columns["close" if "close" in columns else "adj_close"]
        if not (priced := ~np.isnan(close)).any():
            continue
        own, value = close[priced], rows.columns[role][priced]
        follows = np.append(False, np.diff(session[priced]) == is_open[priced][:-1])
        move, rounding = _moves(own), 6e-4 + np.minimum(0.011 / own, DISAGREEMENT)
        with np.errstate(all="ignore"):  # a change may be a fraction or in percent, in logs, or in money
            changes = np.log1p(value), np.log1p(value / 100), value, value / 100, np.log(own / (own - value))
            steps = np.array([np.log(own / value)] if role == "previous_close" else changes) - move
        agrees, is_test = np.abs(steps) <= rounding, follows & (np.abs(move) > rounding) & ~np.isnan(value)
        agreed, tests = trailing_sum(agrees & is_test, RECENT), trailing_sum(is_test, RECENT)
        step, share = steps[agreed.argmax(0), np.arange(len(own))], agreed.max(0) / np.maximum(tests - is_test, 1)
        step = np.where(agrees.any(0) | (share <= 0.5) | ~np.isfinite(step), 0, step)
        is_payout = (step > 0) & (step < SPLIT_AT_LEAST) & (share > 0.8)
        is_split = (np.abs(step) > DISAGREEMENT) & (np.abs(move + step) < np.abs(move))
        columns[role], implied = np.zeros(len(rows)), columns.setdefault(IMPLIED, np.zeros(len(rows)))
        columns[role][priced] = step
        implied[priced] = np.where((is_payout | is_split) & follows & (role != OWN_RETURN), step, implied[priced])
        unrelated += [role] * int(2 * (agrees.any(0) & is_test).sum() < is_test.sum())
    return replace(rows, columns=columns), unrelated


def factor_steps(columns: dict[str, Array], role: str) -> Array:
    """The steps of a cumulative factor. An empty cell leaves the last factor in force."""
    steps, known = np.zeros(len(columns[role])), np.flatnonzero(columns[role] > 0)
    steps[known[1:]] = FACTORS[role] * np.diff(np.log(columns[role][known]))
    return steps


class TotalReturn:
    """One history's close and volume, adjusted forwards, so that a later split or dividend changes nothing earlier.

    An adjusted close wins. Otherwise raw closes take the file's factors, or else its splits and dividends, and any
    closes take the steps that are IMPLIED. `is_compounded` says that `adj_close` was built from returns.
    """

    def __init__(self, rows: Observations, adjusted: bool, is_compounded: bool) -> None:
        self.rows, self.is_compounded, given = rows, is_compounded, rows.columns
        self.quoted = given["close"] if "close" in given else given["adj_close"]
        self.steps = {role: factor_steps(given, role) for role in FACTORS if role in given}
        self.steps |= {"split": np.log(given["split"])} if "split" in given else {}
        self.factors = [role for role in ("price_factor", "return_factor") if role in given]
        self.wins = "adj_close" in given and (adjusted or is_compounded)
        if "adj_close" in given and not self.wins and not ("close" in given and self.steps):
            found = "has an adjusted close and no record of splits, so it cannot be read as raw"
            raise Contradiction(Fault(f"{found}. Set prices.adjusted: true", rows.file_of(0)))
        self.is_raw = is_compounded or not adjusted or bool(not self.wins and self.factors and self._lacks_factors())
        self.factor = given["adj_close"] / self.quoted if self.wins else np.cumprod(self._growth())
        self.close = given["adj_close"] if self.wins else self.quoted * self.factor

    def volume(self) -> Array | None:
        """In the first day's shares. Without a record of splits, they are the large steps that no dividend makes."""
        given = self.rows.columns
        if "volume" not in given or (not self.is_raw and "adj_volume" in given):
            return given.get("adj_volume")
        if role := next((each for each in ("share_factor", "price_factor", "split") if each in given), None):
            step, applied = self.steps[role], _moves(self.factor)
            is_split = self.is_raw | (np.abs(applied - step) < np.abs(applied))
        elif self.is_compounded or (not self.wins and (self.factors or IMPLIED in given)):
            step = _moves(self.factor)
            is_split = (np.abs(step) > SPLIT_AT_LEAST) & (given.get("dividend", 0) == 0)
        else:
            return given["volume"]
        return np.asarray(
            given["volume"] / np.cumprod(np.where(is_split, given["split"] if role == "split" else np.exp(step), 1))
        )

    def doubts(self, settled: Collection[date]) -> dict[str, str]:
        """By day, how an account differs from the return that is used. Refuses clear cases, unless `settled`."""
        rows, given, found = self.rows, self.rows.columns, dict[int, str]()
        accounts = {rows.headers[role]: given[role] for role in STATED if role in given}
        has_other_close = "close" in given and (self.wins or ("dividend" in given and not self.is_raw))
        if self.is_compounded or not (accounts or self.steps or has_other_close):
            return {}
        used, quoted = _moves(self.close), _moves(self.quoted)
        is_unsettled = ~np.isin(rows.time, np.array([*settled], "M8[D]"))
        for role in sorted(self.steps.keys() - {"share_factor"}):
            found |= self._judge(role, used, is_unsettled)
        if self.wins and "close" in given and _is_subtracted(self.quoted, self.close):
            message = (
                f"{rows.headers['adj_close']} of {rows.tickers[0]} moves by the same amounts of money as its close"
            )
            raise Refusal(
                Fault(f"{message}. {SUBTRACTED}, or set prices.columns: {{adj_close: null}}", rows.file_of(0))
            )
        if has_other_close:  # the close may be adjusted for splits already
            paid, split = np.log1p(given.get("dividend", 0) / self.quoted), self.steps.get("split", 0)
            is_shown = np.abs(quoted + paid + split - used) < np.abs(quoted + paid - used)
            accounts[_PAID] = paid + np.where(is_shown, split, 0)
        close = "the adjusted close" if self.wins else "the close"
        for name, step in accounts.items():
            excess, gap = np.abs(used) - np.abs(quoted + step), np.abs(used - quoted - step)
            is_apart = (np.minimum(np.abs(step), gap) > DISAGREEMENT) & (not self.wins and name != _PAID)
            for at in np.flatnonzero((excess > DISAGREEMENT) | is_apart).tolist():
                moves = f"moves {np.expm1(used[at]):+z.0%} in a day, and {name} {np.expm1(quoted[at] + step[at]):+z.0%}"
                if excess[at] > SPLIT_AT_LEAST and step[at] and is_unsettled[at] and not (self.wins and name == _PAID):
                    raise Refusal(rows.fault(at, f"{close} of {rows.tickers[0]} {moves}. {_WHICH}"))
                found[at] = f"{close} {moves}, as when a payout is counted twice or not at all"
        return {str(rows.time[at]): doubt for at, doubt in sorted(found.items())}

    def _lacks_factors(self) -> bool:
        """Whether the closes are without the factors. The first step decides, so later rows change nothing earlier."""
        given, step = self.rows.columns, np.sum([self.steps[role] for role in self.factors], 0)
        for at in np.flatnonzero(np.abs(step) > NOISE)[:1]:
            move = _moves(self.quoted)
            lead = (abs(move[at] + step[at]) - abs(move[at])) / np.clip(_usual(move, at), *USUAL)
            is_denied = IMPLIED in given and not any(given[role][at] for role in STATED if role in given)
            return bool(lead < (-DOUBTFUL if is_denied else CLEAR))
        return False

    def _growth(self) -> Array:
        """What each day's change of the close is multiplied by."""
        given, growth = self.rows.columns, np.ones(len(self.rows))
        if self.is_raw:
            growth = (
                np.exp(sum(self.steps[role] for role in self.factors)) if self.factors else given.get("split", growth)
            )
        if self.is_raw and "return_factor" not in given:
            growth = growth * (1 + given.get("dividend", 0) / self.quoted)
        if IMPLIED not in given:
            return growth
        implied, move = np.append(0, given[IMPLIED][1:]), _moves(self.quoted)
        fits_better = np.abs(move + implied) < np.abs(move + np.log(growth)) - 0.01
        return np.where((implied != 0) & ((growth == 1) | fits_better), np.exp(implied), growth)

    def _judge(self, role: str, used: Array, is_unsettled: Array) -> dict[int, str]:
        """The days on which the closes fit another reading of a record better. Refuses if they clearly do."""
        rows, step, header, found = self.rows, self.steps[role], self.rows.headers[role], dict[int, str]()
        if not len(days := np.flatnonzero((np.abs(step) > NOISE) & is_unsettled & ~np.isnan(used))):
            return found
        is_applied, usual = self.is_raw and (role in self.factors or not self.factors), _usual(used, days)
        readings = {-1: _TWICE, -2: _OTHER_WAY} if is_applied else {1: _RAW} if self.wins else {1: _RAW, -1: _OTHER_WAY}
        for times, conclusion in readings.items():
            # A move that fits no reading, as when a spin-off comes with a split, is left to the audit.
            rest = np.abs(used + times * step)[days]
            gain = np.where(rest < 0.2, np.abs(used[days]) - rest, 0)
            lead = gain / np.clip(usual, *USUAL)
            if lead.max() > CLEAR or (gain / np.maximum(usual, USUAL[0] / 2)).sum() > 2 * CLEAR:
                at, close = days[lead.argmax()], self.close if self.wins else self.quoted
                record = f"{'split' if role == 'split' else 'step'} of {np.exp(step[at]):g} in {header}"
                shown = f"its close ({close[at - 1]:g}, then {close[at]:g}) {conclusion[role != 'split']}"
                message = f"{rows.tickers[0]} has a {record} on {rows.time[at]}, and {shown.replace('ROLE', role)}"
                raise Contradiction(rows.fault(at, f"{message}. If only this day is wrong, settle it in prices.jumps"))
            for at in days[lead > DOUBTFUL].tolist():
                found[at] = f"the close moves {np.expm1(used[at]):+z.0%} in a day, which {header} does not fit"
        return found


def _is_subtracted(close: Array, adjusted: Array) -> bool:
    """Whether the two move by the same amount on most days on which a ratio would part them by over two cents."""
    is_test = np.abs(np.diff(close) * (1 - adjusted / close)[1:]) > 0.02
    return bool(
        np.count_nonzero(is_test & (np.abs(np.diff(close - adjusted)) < 0.002)) > max(is_test.sum() / 2, RECENT)
    )


def _moves(close: Array) -> Array:
    return np.append(np.nan, np.log(close[1:] / close[:-1]))


def _usual(move: Array, rows: Array) -> Array:
    """The median size of the moves before each of these rows, none of which is the first."""
    size = np.abs(move[(first := max(rows.min() - 60, 0)) : rows.max()])
    median = bn.move_median(size, min(60, len(size)), min(5, len(size)))[rows - first - 1]
    return np.where(np.isnan(median), USUAL[0], median)
