"""The version of the method."""

# Raise it with any change to what a fit or a verdict gives. Fits are keyed by it, and the lock records it.
METHOD = 4
