"""The event F-measure of DCASE Task 5. It needs no JAX."""
