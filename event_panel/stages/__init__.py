"""Each stage is declared once, in `catalog/`. Keys, running, pruning, verify and Dagster's graph follow from it."""
