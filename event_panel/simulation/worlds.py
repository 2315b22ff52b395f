"""The simulated worlds: which claims are true in each, and how its events, macro calendar and prices are drawn.

Noise, asset events and the calendar are drawn independently. Only the planted drift links them, so the
null world's events say nothing of returns or of volatility.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from event_panel.core.errors import Fault, Faults, Refusal, suggest
from event_panel.core.series import Array

# A world's place in this list is part of its seed, so a new world goes at the end.
WORLDS = ("null", "sequence", "macro", "cooccurrence", "garch", "looks")
WITHOUT_EFFECT = ("null", "garch", "looks")
EFFECT, ASSETS, YEARS = 0.05, 40, 20
MAX_EFFECT = 0.3
LAST_YEAR = 2020
LOOKS = 10
HORIZON, EVERY, THRESHOLD = 20, 5, 0.05

EVENT_TYPES = ("a", "b", "c")
SESSIONS_PER_EVENT = 30
SESSIONS_PER_MEETING = 32
SWITCH_CHANCE, HOLD_CHANCE = 1 / 8, 0.3
RARE_EVENTS, SESSIONS_PER_RARE_EVENT = ("programme_start", "programme_end"), 750
DAILY_VOLATILITY, MARKET_SHARE = 0.016, 0.3
# In sessions: about 43, 58 and 72 days, which lie between the features' lookbacks of 30 and 91.
COOCCURRENCE_LOOKBACKS = (30, 40, 50)
SESSIONS_PER_INDEPENDENT_EVENT = 20
GARCH_REACTION, GARCH_MEMORY, GARCH_FREEDOM = 0.08, 0.91, 6

Announcement = tuple[int, str, float | None]  # session, event, value


@dataclass(frozen=True)
class Design:
    """All that defines a simulated study but its seed. `effect` is the planted log-loss gain in nats."""

    world: str
    effect: float = EFFECT
    assets: int = ASSETS
    years: int = YEARS
    market_wide: bool = False

    def __post_init__(self) -> None:
        checks = {
            f"{self.world!r} is not a world. {suggest(self.world, WORLDS)}": self.world in WORLDS,
            f"the effect is {self.effect}. Give a gain above 0 and up to {MAX_EFFECT} nats": (
                self.world in WITHOUT_EFFECT or 0 < self.effect <= MAX_EFFECT
            ),
            f"assets is {self.assets}. Give 1 to 5000": 1 <= self.assets <= 5000,
            f"years is {self.years}. Give 4 to 50": 4 <= self.years <= 50,
            f"years is {self.years}. Ten yearly looks need {LOOKS + 4} or more": (
                self.world != "looks" or self.years >= LOOKS + 4
            ),
            f"the {self.world} world has no macro effect to make market-wide. Use the macro world": (
                self.world == "macro" or not self.market_wide
            ),
        }
        Faults(Fault(message) for message, holds in checks.items() if not holds).refuse()
        if self.world in WITHOUT_EFFECT:
            object.__setattr__(self, "effect", 0.0)

    @property
    def name(self) -> str:
        return "market_wide" if self.market_wide else self.world

    @property
    def truth(self) -> dict[str, bool]:
        """The claims whose answer is known.

        Where asset events move prices, whether an arm that cannot represent the planted rule still gains
        a little is a matter of the draw, so those claims are left out.
        """
        return {
            "null": {"events": False, "sequence": False, "macro": False},
            "sequence": {"sequence": True, "macro": False},
            "macro": {"macro": True},
            "market_wide": {"events": False, "sequence": False, "macro": True},
            "cooccurrence": {"sequence": False, "macro": False},
            "garch": {"events": False},
            "looks": dict.fromkeys(["events", "sequence", "macro", "event_a", "tree_direction"], False),
        }[self.name]


@dataclass(frozen=True)
class Panel:
    """One draw of a world. Arrays are (sessions, assets)."""

    close: Array
    event: Array  # index into EVENT_TYPES, or -1 for none
    size: Array  # the value that an event carries: always noise
    announcements: list[Announcement]
    signal: Array  # -1, 0 or 1: the sign of the drift that follows each close
    daily_drift: float  # at the usual volatility
    oracle_gain: float  # of the signal over class frequencies, on this panel's own labels


def draw_world(design: Design, sessions: int, seed: int) -> Panel:
    for_noise, for_events, for_macro = np.random.default_rng([seed, WORLDS.index(design.world)]).spawn(3)
    draw_noise = _garch_noise if design.world == "garch" else _noise
    noise, volatility = draw_noise(for_noise, sessions, design.assets)
    announcements, regime = macro_calendar(for_macro, sessions)
    if design.world == "cooccurrence":
        event, signal = _cooccurring_events(for_events, sessions, design.assets)
    else:
        event, latest, step = _asset_events(for_events, sessions, design.assets)
        signal = {
            "sequence": step,
            "macro": np.array([1, -1, 0, 0])[latest] * regime[:, None],
            "market_wide": np.broadcast_to(regime[:, None], step.shape),
        }.get(design.name, np.zeros_like(step))
    # What is known at a close moves the next day's return, never that day's.
    # The drift keeps step with volatility. A fixed one would be worth next to nothing in a wild test window.
    pushes = signal * volatility / DAILY_VOLATILITY
    planted, unplanted = np.cumsum(pushes, axis=0) - pushes, np.cumsum(noise, axis=0)
    state, push, wander = signal[:-HORIZON:EVERY], _forward(planted), _forward(unplanted)
    drift = _drift_for(design.effect, state, push, wander) if design.effect else 0.0
    close, size = 100 * np.exp(unplanted + drift * planted), for_events.standard_normal(event.shape)
    return Panel(close, event, size, announcements, signal, drift, _oracle_gain(state, wander + drift * push))


def _noise(random: Generator, sessions: int, assets: int) -> tuple[Array, Array]:
    """Daily log returns with a market factor, and their volatility, which drifts for months and for years."""
    common = _drifting(random, sessions, 1, 60, 0.2) + _drifting(random, sessions, 1, 750, 0.3)
    volatility = DAILY_VOLATILITY * np.exp(common + _drifting(random, sessions, assets, 250, 0.2))
    market, own = random.standard_normal((sessions, 1)), random.standard_normal((sessions, assets))
    return volatility * (np.sqrt(MARKET_SHARE) * market + np.sqrt(1 - MARKET_SHARE) * own), volatility


def _garch_noise(random: Generator, sessions: int, assets: int) -> tuple[Array, Array]:
    """Daily log returns and their volatility, where the market and each asset's own part are GARCH(1, 1).

    Shocks have fat tails, and assets differ in their usual volatility.
    """
    shocks = random.standard_t(GARCH_FREEDOM, (sessions, 1 + assets)) * np.sqrt(1 - 2 / GARCH_FREEDOM)
    variance = np.ones_like(shocks)
    for session in range(1, sessions):
        carried = GARCH_REACTION * shocks[session - 1] ** 2 + GARCH_MEMORY
        variance[session] = 1 - GARCH_REACTION - GARCH_MEMORY + carried * variance[session - 1]
    variance *= np.append(MARKET_SHARE, np.full(assets, 1 - MARKET_SHARE))
    parts, usual = np.sqrt(variance) * shocks, DAILY_VOLATILITY * random.lognormal(0, 0.3, assets)
    return usual * (parts[:, :1] + parts[:, 1:]), usual * np.sqrt(variance[:, :1] + variance[:, 1:])


def _drifting(random: Generator, sessions: int, columns: int, memory: int, spread: float) -> Array:
    """Stationary AR(1) series that forget over `memory` sessions."""
    kept = np.exp(-1 / memory)
    series = spread * random.standard_normal((sessions, columns))
    series[1:] *= np.sqrt(1 - kept**2)
    for session in range(1, sessions):
        series[session] += kept * series[session - 1]
    return series


def _asset_events(random: Generator, sessions: int, assets: int) -> tuple[Array, Array, Array]:
    """Each event is one step round the circle a, b, c, forwards (+1) or backwards (-1).

    Gives each day's event, the latest event, and the latest step. By symmetry, no linear function of
    counts and recencies tells the direction of a step: that takes the order of the last two events.
    """
    fires = random.random((sessions, assets)) < 1 / SESSIONS_PER_EVENT
    steps = fires * random.choice([-1, 1], fires.shape)
    kind = (random.integers(3, size=assets) + np.cumsum(steps, axis=0)) % 3
    so_far = np.cumsum(fires, axis=0)
    last_fired = np.maximum.accumulate(fires * np.arange(sessions)[:, None], axis=0)
    latest_step = np.take_along_axis(steps, last_fired, axis=0)
    return np.where(fires, kind, -1), np.where(so_far >= 1, kind, -1), np.where(so_far >= 2, latest_step, 0)


def _cooccurring_events(random: Generator, sessions: int, assets: int) -> tuple[Array, Array]:
    """Each day's event, and a signal that is +1 while exactly one of a and b lies within a lookback, else -1.

    Events are independent, and their order plays no part.
    """
    fires = random.random((sessions, assets)) < 1 / SESSIONS_PER_INDEPENDENT_EVENT
    event = np.where(fires, random.integers(3, size=fires.shape), -1)
    lookback, today = random.choice(COOCCURRENCE_LOOKBACKS), np.arange(sessions)[:, None]
    last_a, last_b = (np.maximum.accumulate(np.where(event == code, today, -lookback)) for code in (0, 1))
    has_a, has_b = today - last_a < lookback, today - last_b < lookback
    return event, np.where(has_a != has_b, 1, -1)


def macro_calendar(random: Generator, sessions: int) -> tuple[list[Announcement], Array]:
    """Rate meetings in cycles of about a year, and rare events that only tell the eras apart.

    Also gives each day's regime: +1 if the last move was a hike, and -1 if it was a cut.
    """
    announcements: list[Announcement] = []
    regime = np.zeros(sessions, int)
    direction, is_new = int(random.choice([-1, 1])), True
    for session in range(int(random.integers(SESSIONS_PER_MEETING)), sessions, SESSIONS_PER_MEETING):
        if is_new or random.random() > HOLD_CHANCE:
            move = direction * float(random.choice([25, 50], p=[0.75, 0.25]))
            announcements.append((session, "rate_hike" if direction > 0 else "rate_cut", move))
            regime[session:] = direction
        else:
            announcements.append((session, "rate_hold", 0.0))
        is_new = random.random() < SWITCH_CHANCE
        direction = -direction if is_new else direction
    rare = np.flatnonzero(random.random(sessions) < 1 / SESSIONS_PER_RARE_EVENT)
    announcements += [(int(session), RARE_EVENTS[at % 2], None) for at, session in enumerate(rare)]
    return sorted(announcements, key=lambda each: each[:2]), regime


def _forward(level: Array) -> Array:
    """The change over each sampled day's label horizon."""
    return (level[HORIZON:] - level[:-HORIZON])[::EVERY]


def _oracle_gain(state: Array, log_return: Array) -> float:
    """The log-loss gain from knowing the signal, which is its mutual information with the label."""
    label = np.digitize(np.expm1(log_return), [-THRESHOLD, THRESHOLD])
    joint = np.bincount((3 * (state + 1) + label).ravel(), minlength=9).reshape(3, 3) / label.size
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    occurs = joint > 0
    return max(0.0, float(np.sum(joint[occurs] * np.log(joint[occurs] / independent[occurs]))))


def _drift_for(effect: float, state: Array, push: Array, wander: Array) -> float:
    """The daily drift that is worth `effect` nats.

    Each row counts with both signs of its signal, so that luck in the noise does not set the drift.
    """
    state, push, wander = np.stack([state, -state]), np.stack([push, -push]), np.stack([wander, wander])
    low, high = 0.0, DAILY_VOLATILITY
    if _oracle_gain(state, wander + high * push) < effect:
        raise Refusal(f"this panel cannot hold an effect of {effect} nats. Ask for less, or for more years")
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if _oracle_gain(state, wander + middle * push) < effect else (low, middle)
    return high
