"""What the command does for each family."""
