"""Jitted decoding loops. They know a model only as a function from tokens to logits."""
