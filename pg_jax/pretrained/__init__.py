"""Warm starts from a model in Hugging Face's layout, without PyTorch."""
