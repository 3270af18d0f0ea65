"""Tagging sound files with labels that a few examples define."""
