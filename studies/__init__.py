"""Tests of the papers' claims, made of pg-jax's own commands. docs/results/ has the findings."""
