"""What an arm is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from event_panel.arms.log_odds import LogOdds, to_probabilities
from event_panel.arms.withholding import with_delayed_events, without_events
from event_panel.core.fingerprint import Fingerprint
from event_panel.core.series import Array
from event_panel.dataset.dataset import FoldSummary
from event_panel.dataset.samples import FoldData
from event_panel.recipe import Grid, Training

Params = dict[str, Any]
CONTROL = "control"


@dataclass(frozen=True)
class Fit:
    """One trained model. Probabilities are (rows, 3) for down, flat, up: positive and summing to 1."""

    validation: Array
    test: Array
    curves: dict[str, list[float]] = field(default_factory=dict)  # by metric, one value an epoch
    gates: dict[str, float] = field(default_factory=dict)  # by `scope:event`
    weights: bytes = b""  # the content of the arm's `weights_file`
    kept_epoch: int | None = None  # the epoch whose weights were kept; None for an arm without epochs
    # Returns, by `scope:event`, what hiding that type from the fitted model adds to the test rows' log-odds.
    hide_each: Callable[[], dict[str, Array]] = dict

    @classmethod
    def from_log_odds(cls, log_odds: LogOdds, **rest: Any) -> Self:
        return cls(to_probabilities(log_odds["validation"]), to_probabilities(log_odds["test"]), **rest)


class Arm(ABC):
    """A way to turn a fold into probabilities. It is pickled to reach a worker."""

    description: str
    reads_events = True
    uses_macro = False  # otherwise it is given the fold without macro events
    seeded = False  # otherwise it is fitted once, not once a seed
    searches_grid = False  # whether its trials are the points of the recipe's `grid`
    shares_work = False  # whether its trials have so much in common that one worker should fit them all
    seconds_per_cell = 5e-8  # a rough CPU time, for each training row and event type
    bytes_per_cell = 0  # and a rough memory, for an arm that holds every feature of every row
    weights_file = "weights"
    starts_from: str | None = None  # the arm whose forecast this one adds to
    without: tuple[str, ...] = ()  # patterns of the events that it is not given
    delayed: tuple[str, ...] = ()  # and of those that it is given late in the test window
    fingerprint: Fingerprint | None = None  # of a registered model's code and settings

    @property
    def identity(self) -> str:
        """Tells apart two registered models of one name, in the store and the lock. Empty if built in."""
        return str(self.fingerprint or "")

    def trials(self, grid: Grid, training: Training) -> list[Params]:
        """The pre-registered settings among which validation chooses. The first wins a tie."""
        return [{}]

    def seconds(self, fold: FoldSummary, params: Params, training: Training) -> float:
        """A rough CPU time of one fit, on the machine of docs/performance.md. It never moves a result."""
        return self.seconds_per_cell * fold.rows["train"] * (1 + fold.event_types)

    def memory(self, fold: FoldSummary) -> float:
        """The bytes that a fit takes beside its fold, roughly."""
        return self.bytes_per_cell * fold.rows["train"] * fold.event_types

    def view(self, data: FoldData) -> FoldData:
        """What the arm is given of a fold: no test labels, and only the events that it may use."""
        data = data.blind() if self.uses_macro else data.blind().without_macro()
        if self.delayed:
            return with_delayed_events(data, self.delayed)
        return without_events(data, self.without) if self.without else data

    @abstractmethod
    def fit(self, data: FoldData, params: Params, seed: int, training: Training, start: bytes = b"") -> Fit:
        """Train on one thread. The same arguments give the same bits.

        `start` holds the weights of the arm that this one starts from. Without them it starts from class frequencies.
        """

    def fit_each(
        self, data: FoldData, trials: Sequence[tuple[Params, int]], training: Training, start: bytes = b""
    ) -> Iterator[Fit]:
        """What `fit` gives for each of some settings and seeds."""
        return (self.fit(data, params, seed, training, start) for params, seed in trials)
