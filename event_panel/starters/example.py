"""The bundled study."""

from pathlib import Path

from event_panel.core.files import atomic

EXAMPLE = Path(__file__).parent.parent / "data" / "example.yaml"


def example_recipe(home: Path) -> Path:
    """Its recipe, copied into the home so that its lock has a place."""
    path = home / "example" / EXAMPLE.name
    if not path.exists():
        with atomic(path) as temporary:
            temporary.write_bytes(EXAMPLE.read_bytes())
    return path
