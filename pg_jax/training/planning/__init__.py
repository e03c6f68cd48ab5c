"""Compiles a config's train steps for TPUs or GPUs, on a machine that has none."""
