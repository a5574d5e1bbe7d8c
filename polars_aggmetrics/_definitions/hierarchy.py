"""Distances in a tree of classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .errors import AggMetricsError
from .wording import nearest, preview

if TYPE_CHECKING:
    from .arrays import Floats


def leaves(parents: Mapping[Any, Any]) -> list[Any]:
    inner = set(parents.values())
    return [node for node in parents if node not in inner]


def path_lengths(parents: Mapping[Any, Any], nodes: Sequence[Any]) -> Floats:
    """The number of edges between each two of the nodes."""
    import numpy as np

    known = {*parents, *parents.values()}
    lines = {node: _ancestry(parents, node) for node in [*parents, *nodes]}
    for node in nodes:
        if node not in known:
            raise AggMetricsError(f"The label {node!r} is not in the tree.{nearest(node, known)}")
    if len(roots := list(dict.fromkeys(line[0] for line in lines.values()))) > 1:
        raise AggMetricsError(
            f"`parents` has several roots, {preview(roots)}. Give them a common parent."
        )
    numbers = {node: number for number, node in enumerate(known)}
    depth = np.array([len(lines[node]) for node in nodes])
    shared = np.zeros((len(nodes), len(nodes)))
    for level in range(depth.max()):
        above = np.array([numbers[lines[n][level]] if level < len(lines[n]) else -1 for n in nodes])
        shared += (above[:, None] == above) & (above >= 0)
    lengths: Floats = depth[:, None] + depth - 2 * shared
    return lengths


def _ancestry(parents: Mapping[Any, Any], node: Any) -> list[Any]:
    """From the root down to the node."""
    line = [node]
    while (parent := parents.get(line[-1])) is not None:
        if len(line) > len(parents):
            raise AggMetricsError(f"`parents` has a cycle: {parent!r} is its own ancestor.")
        line.append(parent)
    return line[::-1]
