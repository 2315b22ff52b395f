"""The stages of a study (`graph.py`), and the one runner that makes them (`runner.py`)."""
