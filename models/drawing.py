"""A hypothesis as boxes and arrows."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Drawing:
    """`nodes` maps a key to its label. An edge is (from, to, label, strength between 0 and 1)."""

    nodes: dict[Any, str]
    edges: list[tuple[Any, Any, str, float]]

    def to_dot(self) -> str:
        number = {key: n for n, key in enumerate(self.nodes)}
        lines = [f"{number[key]} [label={_quoted(label)}]" for key, label in self.nodes.items()]
        lines += [
            f'{number[start]} -> {number[end]} [label={_quoted(label)}, color="#000000{round(255 * strength):02x}"]'
            for start, end, label, strength in self.edges
        ]
        return "digraph {\n  node [shape=box, style=rounded]\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def to_networkx(self) -> Any:
        try:
            import networkx
        except ImportError:
            raise ImportError("this needs networkx: pip install networkx") from None
        graph = networkx.DiGraph()
        graph.add_nodes_from((key, {"label": label}) for key, label in self.nodes.items())
        graph.add_edges_from(
            (start, end, {"label": label, "weight": weight}) for start, end, label, weight in self.edges
        )
        return graph


def _quoted(text: str) -> str:
    return '"' + text.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
