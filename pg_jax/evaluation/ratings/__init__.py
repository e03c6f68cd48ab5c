"""Both papers' human evaluations: blind sheets out, and their ratings back in."""
