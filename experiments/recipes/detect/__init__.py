"""What the commands of the field detector do."""
