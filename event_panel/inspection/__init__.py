"""Ways to look at a study: its counts, its tables, and one sample."""
