"""The three questions that a study answers (6.6)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Claim:
    """That the challenger arm has a lower log loss than the baseline arm."""

    name: str
    challenger: str
    baseline: str
    has_placebos: bool = False


FREQUENCIES = "majority"
PRIMARY = "macro"
CLAIMS = (
    Claim("events", "logistic", FREQUENCIES),
    Claim("sequence", "transformer", "logistic"),
    Claim("macro", "transformer_macro", "transformer", has_placebos=True),
)
