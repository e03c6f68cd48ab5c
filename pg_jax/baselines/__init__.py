"""The systems that the two papers compare themselves with, one in each file."""
