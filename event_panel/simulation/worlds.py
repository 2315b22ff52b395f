"""The worlds, and which claims are true in each."""

from dataclasses import dataclass

from event_panel.core.errors import Fault, Faults, suggest

# A world's place in this list is part of its seed, so a new world goes at the end.
WORLDS = ("null", "sequence", "macro", "cooccurrence", "garch", "looks")
WITHOUT_EFFECT = ("null", "garch", "looks")
EFFECT, ASSETS, YEARS = 0.05, 40, 20
MAX_EFFECT = 0.3
LAST_YEAR = 2020
LOOKS = 10
HORIZON, EVERY, THRESHOLD = 20, 5, 0.05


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
