"""Tables of timed events."""
