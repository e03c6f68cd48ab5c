"""Files to examples, examples to a token store, the store to batches."""
