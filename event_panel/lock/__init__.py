"""The records (6.7, 6.8): what a study promised, what has happened to it since, and what it published."""
