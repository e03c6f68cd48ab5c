"""Decides whether one text is a paraphrase of another. It belongs to no model."""
