"""Rolling-forward folds (6.5): the one place that purges labels at the borders."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date
from itertools import count, takewhile
from typing import Literal

import numpy as np

from event_panel.core.series import Array, Calendar
from event_panel.recipe.schema import Folds, months

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Fold:
    """Borders in calendar days. Each part holds its first day and stops before the next border."""

    train_start: np.datetime64
    validation_start: np.datetime64
    test_start: np.datetime64
    test_stop: np.datetime64

    @property
    def name(self) -> str:
        return str(self.test_start)

    def holds(self, part: Part, date: Array, end_date: Array) -> Array:
        """Which samples belong to a part. Training and validation labels must end inside their part."""
        if part == "train":
            return (date >= self.train_start) & (end_date < self.validation_start)
        if part == "validation":
            return (date >= self.validation_start) & (end_date < self.test_start)
        return (date >= self.test_start) & (date < self.test_stop)


def nth_fold(spec: Folds, number: int, first_day: np.datetime64) -> Fold:
    """The fold that starts `number` test windows after the first, whether or not the data reaches it."""
    test = number * months(spec.test)
    validation = test - months(spec.validation)
    train_start = first_day
    if spec.train != "expanding":
        train_start = max(first_day, shifted(spec.first_test, validation - months(spec.train)))
    borders = (validation, test, test + months(spec.test))
    return Fold(train_start, *(shifted(spec.first_test, border) for border in borders))


def labelled_until(horizon: int, calendar: Calendar, last_day: np.datetime64) -> np.datetime64:
    """The first day whose label has not ended by `last_day`."""
    return np.datetime64(calendar.date[max(calendar.index(last_day) - horizon + 1, 0)], "D")


def whole_folds(spec: Folds, first_day: np.datetime64, until: np.datetime64) -> list[Fold]:
    """Return the folds whose test window lies wholly before a day."""
    folds = (nth_fold(spec, number, first_day) for number in count())
    return list(takewhile(lambda fold: fold.test_stop <= until, folds))


def shifted(day: date, by_months: int) -> np.datetime64:
    year, month = divmod(day.year * 12 + day.month - 1 + by_months, 12)
    return np.datetime64(date(year, month + 1, min(day.day, monthrange(year, month + 1)[1])))
