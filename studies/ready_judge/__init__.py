"""Builds and measures `ready:judge`."""
