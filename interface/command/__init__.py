"""The `epicurus` command."""
