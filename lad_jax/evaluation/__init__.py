"""Scoring a model on classes that it was not trained on."""
