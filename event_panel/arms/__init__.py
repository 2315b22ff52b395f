"""The model arms (6.6). Only `networks/` imports torch on loading, and nothing imports scikit-learn until it fits."""
