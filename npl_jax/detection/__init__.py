"""The field detector: frame-level decisions, fitted in seconds from a few marked calls."""
