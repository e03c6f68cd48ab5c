"""Tests each claim of Guo et al. with small models, fair pairs and several seeds."""
