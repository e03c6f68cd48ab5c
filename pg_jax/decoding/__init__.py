"""Sampling and beam search. They know a model only as a function from tokens to logits."""
