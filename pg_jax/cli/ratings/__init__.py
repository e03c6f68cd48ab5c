"""`pg-jax ratings`: one file for each of its commands."""
