"""`pg-jax doctor`: whether these machines can train, found out before a run begins."""
