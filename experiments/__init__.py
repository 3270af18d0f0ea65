"""The commands, and the training loop that they share."""
