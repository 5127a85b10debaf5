"""What the hunter's indicators change in a query."""

from collections.abc import Sequence
from dataclasses import replace

from rulegen.hunt.queries.query import Query


def with_hints(queries: list[Query], indicators: Sequence[str]) -> tuple[list[Query], list[str]]:
    """The queries with the hints that indicators give their nodes, and every indicator's text."""
    keys = {node.key for query in queries for node in query.nodes}
    hints: dict[str, tuple[str, ...]] = {}
    texts = []
    for indicator in indicators:
        key, equals, text = indicator.partition("=")
        text = (text if equals and key in keys else indicator).strip()
        if equals and key in keys:
            hints[key] = (*hints.get(key, ()), text)
        texts.append(text)
    hinted = [
        replace(query, nodes=tuple(replace(node, like=hints.get(node.key, node.like)) for node in query.nodes))
        for query in queries
    ]
    return hinted, texts
