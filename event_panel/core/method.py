"""The version of the method."""

# Raise it with any change to what a fit, a verdict or an effect gives. Fits are keyed by it, and the lock records it.
METHOD = 4
