"""Spectrograms on disk, and the pipeline that feeds them to training."""
