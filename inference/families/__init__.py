"""Each family's structured engine and its posterior."""
