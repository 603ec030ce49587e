"""The hypothesis spaces, each with any prior or likelihood that is particular to it."""
