"""Flax Linen modules: no losses and no I/O."""
