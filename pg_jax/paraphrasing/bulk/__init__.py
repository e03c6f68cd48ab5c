"""Runs a paraphraser over a file: in order, in shards, and again from where it was killed."""
