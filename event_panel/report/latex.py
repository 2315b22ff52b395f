"""Tables and text for LaTeX, with every special character made plain."""

import pandas as pd

from event_panel.inference import wording

_SPECIAL = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ these would be read as its arguments
    "*": "{*}",
}


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_SPECIAL)).replace("--", "-{}-").replace("--", "-{}-")


def tabular(header: list[str], rows: list[list[object]], frame: pd.DataFrame) -> str:
    """It needs the booktabs package."""

    def cell(value: object) -> str:
        text = wording.cell(value)
        return f"${text}$" if isinstance(value, float) and text != "n/a" else escaped(text)

    columns = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in [list[object](header), *rows])
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )
