"""A hypothesis space that is written out, one named hypothesis at a time."""

from .space import Explicit

__all__ = ["Explicit"]
