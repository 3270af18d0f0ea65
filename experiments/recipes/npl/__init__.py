"""What the commands of negative-based prototypical learning do."""
