"""Hypothesis spaces that users write as grammars."""
