"""Each paper as a run: its data, model and losses handed to the training loop, then its evaluation."""
