"""The dataset of a study (6.1 to 6.5): events, sequences, labels, samples and folds."""
