"""A hypothesis as boxes and arrows."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True)
class Box:
    """A test, a variable, or what a group of rows predicts.

    For a group, `support` says which labels that rests on, and `label` is the number of its likeliest class.
    """

    text: str
    support: str = ""
    label: int | None = None

    def __str__(self) -> str:
        return f"{self.text} [{self.support}]" if self.support else self.text


class Arrow(NamedTuple):
    """An arrow between the boxes with these keys. `strength` is from 0 to 1."""

    start: Hashable
    end: Hashable
    text: str = ""
    strength: float = 1.0


@dataclass(frozen=True)
class Drawing:
    """Boxes by their keys, and the arrows between them."""

    nodes: dict[Hashable, Box]
    edges: list[Arrow]

    def to_dot(self) -> str:
        """The drawing in Graphviz's language."""
        number = {key: position for position, key in enumerate(self.nodes)}
        lines = [f"{number[key]} [label={_quoted(str(box))}]" for key, box in self.nodes.items()]
        for start, end, text, strength in self.edges:
            opacity = round(255 * strength)
            lines.append(f'{number[start]} -> {number[end]} [label={_quoted(text)}, color="#000000{opacity:02x}"]')
        return "digraph {\n  node [shape=box, style=rounded]\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def to_networkx(self) -> networkx.DiGraph:
        """The drawing as a graph whose nodes have a `label`, and whose edges have a `label` and a `weight`."""
        import networkx

        graph = networkx.DiGraph()
        for key, box in self.nodes.items():
            graph.add_node(key, label=str(box))
        for start, end, text, strength in self.edges:
            graph.add_edge(start, end, label=text, weight=strength)
        return graph


def _quoted(text: str) -> str:
    return '"' + text.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
