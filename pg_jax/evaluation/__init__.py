"""Scores for any system's outputs, with intervals; sweeps; and sheets for human raters."""
