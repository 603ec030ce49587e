"""Users' tables and labels, and the numbers that stand for them."""
