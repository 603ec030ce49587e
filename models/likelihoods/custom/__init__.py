"""A likelihood that is just a function."""

from .function import Custom

__all__ = ["Custom"]
