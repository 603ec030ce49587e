"""The compiled inner loops of the tree engine."""
