"""Rebuilds `ready:english`. docs/ready.md is its model card."""
