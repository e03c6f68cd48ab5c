"""Exports a language model as a folder that `transformers` loads."""
