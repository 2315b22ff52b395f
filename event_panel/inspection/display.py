"""What a notebook or a prompt shows of a study, its ledger and the texts that it gives."""

from pathlib import Path

from event_panel.core.errors import Refusal
from event_panel.core.text import counted
from event_panel.lock.ledger import Entry, describe
from event_panel.lock.records import Records
from event_panel.recipe import load_recipe


class Text(str):
    """Shown as its lines, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


class Ledger(list[Entry]):
    """The entries, shown as a sentence each."""

    def __repr__(self) -> str:
        return "\n".join(f"{each['at']}  {each['hash'][:12]}  {describe(each)}" for each in self) or "Not locked yet."


def study_summary(path: Path, home: Path) -> str:
    """The recipe in brief and the ledger's last entry. It reads no data."""
    try:
        recipe = load_recipe(path)
        entries = Records(recipe.path, recipe.name, home).read().entries
    except Refusal as refusal:
        return f"Study({str(path)!r}), which cannot be read:\n{refusal}"
    label, folds = recipe.label, recipe.folds
    lines = {
        "prices": recipe.prices.path or "the example's",
        "rules": ", ".join(recipe.events) or "none",
        "label": f"{label.down:+g} and {label.up:+g} over {counted(label.horizon, 'session')}",
        "folds": f"test windows of {folds.test} from {folds.first_test}" if folds else "none",
        "ledger": describe(entries[-1]) if entries else "Not locked yet.",
    }
    return "\n".join([f"Study {recipe.name!r} in {path}", *(f"  {name:<8}{text}" for name, text in lines.items())])
