"""Finds the prose in a document, with one module for each format."""
