"""Turns a config's files into a tokenizer and token stores, in shards and on all cores."""
