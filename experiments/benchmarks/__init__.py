"""Each job timed beside a PyTorch or librosa version of the published procedure."""
