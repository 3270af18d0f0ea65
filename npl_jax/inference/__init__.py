"""From a recording and its shots to events."""
