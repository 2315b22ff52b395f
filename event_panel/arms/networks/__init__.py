"""The networks and their one training loop: the only code that imports torch on loading."""
