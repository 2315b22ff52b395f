"""The invariants of 6.2.3, checked on the sequences that the arms will be given."""

from dataclasses import dataclass

from event_panel.dataset.dataset import Dataset
from event_panel.dataset.sequences import broken_invariants


@dataclass(frozen=True)
class Broken:
    faults: dict[str, list[str]]


def invariant_faults(invariant: str, dataset: Dataset) -> list[str]:

    def of_asset(asset: str) -> dict[str, str]:
        return broken_invariants(dataset.sequences[asset], dataset.macro, dataset.inputs.last_known)

    def check() -> Broken:
        faults: dict[str, list[str]] = {}
        for asset, broken in dataset.each(of_asset, "invariants").items():
            for name, detail in broken.items():
                faults.setdefault(name, []).append(f"the sequence of {asset!r} breaks 6.2.3: {detail}")
        return Broken(faults)

    return dataset.remember(Broken, check).faults.get(invariant, [])
