"""Few-shot event detection with negative-based prototypical learning (Lee, Chung and Jung, 2023)."""
