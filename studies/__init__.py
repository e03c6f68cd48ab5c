"""Tests of the papers' claims, made of pg-jax's own commands. docs/results.md has the findings."""
