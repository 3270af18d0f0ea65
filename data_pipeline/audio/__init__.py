"""From sound files to spectrograms."""
