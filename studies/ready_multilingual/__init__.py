"""Rebuilds `ready:multilingual`, and measures it beside its zero-shot stage."""
