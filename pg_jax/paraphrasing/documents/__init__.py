"""Users' files in, and the same files out: in order, in shards, and again after a kill."""
