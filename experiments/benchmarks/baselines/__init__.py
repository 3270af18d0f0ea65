"""The published procedures as PyTorch and librosa users write them. They need the `bench` extra."""
