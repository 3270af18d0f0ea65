"""Data sets: one module each, which lists its recordings and their labels."""
