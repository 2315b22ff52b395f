"""The screen: finds the few triggers that daily returns follow, and for each the few sources that decide how.

It fits small linear models, and keeps nothing of them but which types mattered and the response curve. A network then
learns the effect itself, without the tokens of all the other types.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from event_panel.arms.impulse.responses import TRIAL_CURVES, Response, Targets
from event_panel.arms.impulse.states import MacroStates, State
from event_panel.arms.impulse.tracks import CLOCK, TICK, Tracks, Triggers
from event_panel.arms.impulse.views import View
from event_panel.core.series import Array

MOST_EFFECTS, MOST_SOURCES, MOST_BLOCKS = 6, 4, 8
# Of one type, and of all types times their sources. Beyond these the screen reads only some of the assets.
MOST_TRIGGERS, MOST_CELLS = 30_000, 20_000_000
MOST_PAIRED, PAIRS_TESTED = 200, 6  # sources whose products are scanned, and pairs that then get an exact test
MOST_ORDERED = 8  # sources whose order is scanned
FEWEST_TRIGGERS = 30
MOST_INFLATION = 2.0  # of the noise. Any more is taken for an effect that involves most of the sources
CONFIRMING_T = 1.0  # on validation, without which no network is trained
CLEAR = 9  # a squared t statistic on validation
# So many clear triggers may be one state that each of them ends and starts anew. A network on the clock tries that.
RELAYING = 3
PRICE_OF_AN_EFFECT = 2.0  # in squared t statistics on validation
PRIOR_VARIANCES = np.array([2.0, 8.0, 32.0])  # of a block's coefficients, in units of their noise


class Effect(NamedTuple):
    """What the screen hands to a network."""

    trigger: int
    sources: list[int]
    response: Response
    state: State | None
    promise: float  # the squared t statistic of the screen's own fit on validation

    def factor(self, macro: Tracks, at: Triggers) -> Array | float:
        """Return what the macro state multiplies each impulse by."""
        return self.state.series(macro)[at.session] if self.state else 1.0


class Finding(NamedTuple):
    evidence: float  # a log Bayes factor, less the price of choosing its sources and its state
    sources: list[int]
    impulses: Array
    state: int = 0  # in a search for macro effects, the row of MacroStates.series that multiplies the impulses


def screen(view: View, train: Targets, validation: Targets, macro: MacroStates | None = None) -> list[list[Effect]]:
    """Return one or two lists of effects that explain the returns. Validation prefers the first.

    With `macro`, only the effects that a macro state multiplies are looked for.
    """
    codes, both = [*range(len(view.tracks.names)), CLOCK], replace(train, calm=train.calm + validation.calm)
    readers = sum(view.sources(code) for code in codes)
    most, price = min(MOST_TRIGGERS, MOST_CELLS // max(readers, 1)), math.log(len(codes) * len(TRIAL_CURVES))

    def search(code: int, left: Targets) -> tuple[Triggers, Finding] | None:
        at = both.triggers(view.tracks, code, most)
        found = _Regressors(view, at).best(left, macro) if len(at.asset) >= FEWEST_TRIGGERS else None
        return (at, found) if found and found.evidence > price else None

    def in_turn(order: list[int]) -> list[Effect]:
        """A later trigger is tried on what the earlier ones have left."""
        effects, left, later = list[Effect](), train, validation
        for code in order:
            if len(effects) == MOST_EFFECTS or not (result := search(code, left) if effects else first_pass[code]):
                continue
            at, found = result
            response, state, impulses = _completed(at, found, left, macro)
            if (confirmation := later.t_statistic(at, response, impulses)) > CONFIRMING_T:
                left, later = (each.less(at, response, impulses, refit=True) for each in (left, later))
                effects.append(Effect(code, found.sources, response, state, confirmation**2))
        return effects

    first_pass = {code: result for code in codes if (result := search(code, train))}
    triggers = sorted(set(first_pass) - {CLOCK}, key=lambda code: -first_pass[code][1].evidence)[: 2 * MOST_EFFECTS]
    # The clock and the triggers can each imitate a part of the other's effect, so each goes first once.
    orders = [[*triggers, CLOCK], [CLOCK, *triggers]][: 1 + bool(triggers)] if CLOCK in first_pass else [triggers]
    effects, *others = sorted(
        map(in_turn, orders), key=lambda own: sum(PRICE_OF_AN_EFFECT - each.promise for each in own)
    )
    clear = [each.trigger for each in effects if each.sources and each.promise > CLEAR]
    if len(clear) >= RELAYING and macro is None and all(each.trigger != CLOCK for each in effects):
        effects.insert(
            0, Effect(CLOCK, clear, Response([TICK**-0.5] * TICK), None, sum(each.promise for each in effects))
        )
    return [effects, *(each for each in others if each != effects)]


def _completed(
    at: Triggers, found: Finding, targets: Targets, macro: MacroStates | None
) -> tuple[Response, State | None, Array]:
    """Return a finding's response, its macro state, and its impulses times that state."""
    if macro is None:
        return targets.response_to(at, found.impulses), None, found.impulses
    factor = macro.series[found.state, at.session]
    response = targets.response_to(at, found.impulses * factor)
    offset = _offset(targets.design(at, response), targets.returns, found.impulses, factor)
    return response, macro.states[found.state].raised(offset), found.impulses * (factor + offset)


def _offset(design: Any, returns: Array, impulses: Array, factor: Array) -> float:
    """Return what to add to a centred state, so that it is 0 where the effect is. Noise shrinks it towards 0."""
    fitted = design.T @ np.column_stack([impulses, impulses * factor])
    normal = fitted.T @ fitted + 1e-6 * np.eye(2)
    plain, turning = np.linalg.solve(normal, fitted.T @ returns)
    evidence = plain**2 * normal[0, 0]
    return float(np.clip(plain / max(turning, 1e-6) * evidence / (evidence + 1), -1.5, 1.5))


def log_bayes_factor(chi_squared: Array, freedom: Array | float) -> Array:
    """The evidence for a block of coefficients, under a mixture of normal priors."""
    prior = PRIOR_VARIANCES.reshape(-1, *[1] * np.ndim(chi_squared))
    each = chi_squared / 2 * prior / (1 + prior) - freedom / 2 * np.log1p(prior)
    return np.asarray(np.logaddexp.reduce(each) - math.log(len(prior)))


class _Regressors:
    """One trigger's blocks of regressors: its own constant and value, each source's, and products of two sources."""

    def __init__(self, view: View, at: Triggers) -> None:
        self.at, self.count = at, view.sources(at.code)
        own = _whitened(np.stack([at.value, np.abs(at.value)], -1)[None])
        # The clock's own constant would be the assets' mean return, which no event has caused.
        self.blocks = [np.concatenate([np.full((1, len(at.value), 1), at.code != CLOCK, np.float32), own], -1)]
        if self.count:
            description = view.describe(at)
            self.blocks += map(_whitened, description.blocks)
            self.brief, self.ages = _whitened(description.brief), description.ages
        self.freedom = [(each**2).mean(axis=1).sum(axis=1) for each in self.blocks]

    def best(self, targets: Targets, macro: MacroStates | None) -> Finding | None:
        """Return the best finding over the trial curves, and over the macro states if there are any."""
        found = []
        for curve in TRIAL_CURVES[: 1 if self.at.code == CLOCK else None]:
            design = targets.design(self.at, Response(list(curve)))
            overlap, products = design @ design.T, design @ targets.returns
            variances = self._variances(overlap)
            if macro is None:
                found.append(self._forward(overlap, products, variances))
                continue
            state, clock = self._best_series(macro, overlap.diagonal(), products, variances)
            found.append(self._times(macro, state, overlap, products))
            if found[-1].evidence > 0:
                found.append(self._times(macro, clock, overlap, products))
        best = max(found, key=lambda each: each.evidence)
        return None if macro and best.state >= len(macro.states) else best

    def _times(self, macro: MacroStates, row: int, overlap: Any, products: Array) -> Finding:
        """Return the finding when one series multiplies the impulses. Only a state pays for being chosen."""
        factor, price = macro.series[row, self.at.session], math.log(len(macro.states)) * (row < len(macro.states))
        scaled = overlap.multiply(factor[:, None]).multiply(factor).tocsr()
        found = self._forward(scaled, products * factor, self._variances(scaled))
        return found._replace(evidence=found.evidence - price, state=row)

    def _variances(self, overlap: Any) -> list[Array]:
        """Return, for each block, the variance of a regressor's product with pure noise."""
        variances = []
        for block, freedom in zip(self.blocks, self.freedom, strict=True):
            flat = block.transpose(1, 0, 2).reshape(block.shape[1], -1)
            total = np.einsum("nk,nk->k", flat, overlap @ flat).reshape(len(block), -1).sum(axis=1)
            variances.append(total / np.maximum(freedom, 1e-6) + 1e-6)
        return variances

    def _best_series(
        self, macro: MacroStates, weights: Array, products: Array, variances: list[Array]
    ) -> tuple[int, int]:
        """Return the rows of the state and of the clock that best multiply a single block."""
        factors, evidence = macro.series[:, self.at.session], []
        for block, variance, freedom in zip(self.blocks, variances, self.freedom, strict=True):
            leverage = (block**2).sum(axis=-1) * weights
            squares = factors**2 @ leverage.T / (leverage.sum(axis=1) + 1e-6) + 1e-6
            chi_squared = ((factors * products @ block) ** 2).sum(axis=-1).T / squares / variance
            evidence.append(log_bayes_factor(chi_squared, freedom) - math.log(len(block)))
        states, clocks = np.split(np.logaddexp.reduce(np.hstack(evidence), axis=1), [len(macro.states)])
        return int(states.argmax()), len(states) + int(clocks.argmax())

    def _forward(self, overlap: Any, products: Array, variances: list[Array]) -> Finding:
        """Add blocks one by one, while the evidence for one pays the price of choosing its new sources."""
        total, sources, chosen, impulses = 0.0, list[int](), list[Array](), np.zeros(len(products), np.float32)
        price, inflation = math.log(max(self.count, 1)) + 0.3, self._inflation(products, variances)
        for _ in range(MOST_BLOCKS):
            candidates = self._candidates(
                overlap, (products - overlap @ impulses) / inflation, variances, sources, price
            )
            gain, new, block = max(candidates, key=lambda each: each[0])
            if gain < (0 if chosen else -2) or len(sources) + len(new) > MOST_SOURCES:
                break
            total, sources, chosen = total + gain, sources + new, [*chosen, block]
            regressors = np.hstack(chosen)
            normal = regressors.T @ (overlap @ regressors)
            ridge = (0.01 * np.trace(normal) / len(normal) + 1e-6) * np.eye(len(normal), dtype=np.float32)
            impulses = regressors @ np.linalg.solve(normal + ridge, regressors.T @ products)
        return Finding(total, sources, impulses)

    def _inflation(self, products: Array, variances: list[Array]) -> float:
        """Return by how much the typical source's statistic exceeds noise, as when many assets fire together."""
        if self.count < 6:
            return 1.0
        ratios = ((products @ self.blocks[1]) ** 2).sum(axis=1) / variances[1] / np.maximum(self.freedom[1], 1e-6)
        return math.sqrt(np.clip(np.quantile(ratios, 0.3) / 0.7, 1, MOST_INFLATION))

    def _candidates(
        self, overlap: Any, left: Array, variances: list[Array], kept: list[int], price: float
    ) -> Iterator[tuple[float, list[int], Array]]:
        """Yield the best blocks of each kind, with their evidence less their price, and the sources that they add."""
        prices = np.where(np.isin(np.arange(self.count), kept), 0, price)
        for kind, (blocks, variance, freedom) in enumerate(zip(self.blocks, variances, self.freedom, strict=True)):
            gains = log_bayes_factor(((left @ blocks) ** 2).sum(axis=1) / variance, freedom) - (prices if kind else 0)
            gains[freedom < 0.5] = -np.inf
            best = int(gains.argmax())
            yield float(gains[best]), [best] if kind and best not in kept else [], blocks[best]
        for pair, block in self._pair_blocks(left, prices == 0) if self.count > 1 else ():
            block -= block.mean(axis=0)
            variance = (block * (overlap @ block)).sum(axis=0)
            if (is_used := variance > 1e-3).any():
                gain = log_bayes_factor(((left @ block)[is_used] ** 2 / variance[is_used]).sum(), is_used.sum())
                new = [int(each) for each in pair if each not in kept]
                yield float(gain) - price * len(new), new, block

    def _pair_blocks(self, left: Array, is_kept: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the most promising pairs of sources, with the products of their features or with their order."""
        paired = np.argsort(-((left @ self.brief) ** 2).sum(axis=1) - 1e12 * is_kept, kind="stable")[:MOST_PAIRED]
        flat = self.brief[paired].transpose(1, 0, 2).reshape(len(left), -1)
        squares = (((flat * left[:, None]).T @ flat) ** 2).reshape(len(paired), 3, len(paired), 3).sum(axis=(1, 3))
        for place in np.argsort(-np.triu(squares, 1).ravel())[: min(PAIRS_TESTED, self.count - 1)]:
            pair = paired[list(divmod(place, len(paired)))]
            yield pair, (self.brief[pair[0]][:, :, None] * self.brief[pair[1]][:, None]).reshape(len(left), -1)
        if self.ages is not None:
            pairs = np.array(list(combinations(paired[:MOST_ORDERED], 2)))
            orders = np.sign(self.ages[pairs[:, 0]] - self.ages[pairs[:, 1]])
            best = np.abs(orders @ (left - left.mean())).argmax()
            yield pairs[best], orders[best][:, None].copy()


def _whitened(blocks: Array) -> Array:
    """Return (blocks, rows, features) centred and uncorrelated in each block. What hardly varies stays small."""
    centred = blocks - blocks.mean(axis=1, keepdims=True)
    variance, axes = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred / blocks.shape[1])
    return np.asarray(centred @ (axes / np.sqrt(variance.clip(0) + 1e-3 * variance[:, -1:] + 1e-4)[:, None]))
