"""Array operations that both methods use."""
