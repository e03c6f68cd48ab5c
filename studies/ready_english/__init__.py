"""Rebuilds `ready:english`. docs/ready-english.md is its model card."""
