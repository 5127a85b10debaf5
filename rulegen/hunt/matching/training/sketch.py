"""Small pieces of a provenance graph: neighbourhoods, flows in them, and changes that an attacker might make."""

from collections import defaultdict
from dataclasses import dataclass
from random import Random

import numpy as np

from rulegen.hunt.graph.graph import ProvenanceGraph
from rulegen.hunt.graph.vocabulary import Action, Kind

HOPS = 3
_MOST_EDGES_READ = 2000  # of one node

Edge = tuple[int, int, int]  # actor, action, target


@dataclass
class Sketch:
    """Node 0 is the anchor."""

    kinds: list[int]
    names: list[str]
    edges: list[Edge]

    def add(self, kind: int, name: str) -> int:
        self.kinds.append(kind)
        self.names.append(name)
        return len(self.kinds) - 1


class Surroundings:
    """One graph, read for sampling."""

    def __init__(self, graph: ProvenanceGraph) -> None:
        self.graph = graph
        self._bundles: dict[int, list[list[Edge]]] = {}

    def name(self, node: int) -> str:
        return self.graph.texts[self.graph.nodes.name[node]]

    def bundles(self, node: int) -> list[list[Edge]]:
        """A node's distinct edges, by direction and action."""
        if node not in self._bundles:
            graph, found = self.graph, defaultdict(list)
            both = (graph.out_edges(node), graph.in_edges(node))
            near = np.concatenate([edges[:: len(edges) // _MOST_EDGES_READ + 1] for edges in both])
            columns = (graph.edges.actor, graph.edges.action, graph.edges.target)
            for actor, action, target in sorted(set(zip(*(column[near].tolist() for column in columns), strict=True))):
                if actor != target:
                    found[actor == node, action].append((actor, action, target))
            self._bundles[node] = list(found.values())
        return self._bundles[node]

    def neighbourhood(self, anchor: int, size: int, rng: Random) -> Sketch:
        """About `size` nodes within HOPS of the anchor, with a sample of each node's edges of each action."""
        kinds = self.graph.nodes.kind
        widest = max(3, size // rng.choice((4, 8, 12)))
        place, depth, queue = {anchor: 0}, {anchor: 0}, [anchor]
        edges: dict[Edge, None] = {}
        while queue and len(place) < size:
            node = queue.pop(rng.randrange(len(queue)))
            for bundle in self.bundles(node):
                for actor, action, target in rng.sample(bundle, min(len(bundle), rng.randint(1, widest))):
                    other = target if actor == node else actor
                    if other not in place:
                        place[other], depth[other] = len(place), depth[node] + 1
                        if depth[other] < HOPS and (kinds[other] == Kind.PROCESS or rng.random() < 0.1):
                            queue.append(other)
                    edges[place[actor], action, place[target]] = None
        return Sketch([int(kinds[node]) for node in place], [self.name(node) for node in place], list(edges))


def flow(sketch: Sketch, length: int, rng: Random) -> list[Edge]:
    """Connected edges from the anchor: depth first, forward and backward, and then widened."""
    unused: dict[int, dict[tuple[bool, int], list[Edge]]] = defaultdict(lambda: defaultdict(list))
    for edge in sketch.edges:
        unused[edge[0]][True, edge[1]].append(edge)
        unused[edge[2]][False, edge[1]].append(edge)
    chosen: dict[Edge, None] = {}
    reached, node = [0], 0
    while reached and len(chosen) < length:
        bundles = [bundle for bundle in unused[node].values() if bundle]
        if bundles:
            bundle = rng.choice(bundles)
            edge = bundle.pop(rng.randrange(len(bundle)))
            if edge not in chosen:
                chosen[edge] = None
                node = edge[2] if edge[0] == node else edge[0]
                reached += [node] * (node not in reached)
        elif node in reached:
            reached.remove(node)
        if reached and (not bundles or rng.random() < 0.3):
            node = rng.choice(reached)
    return list(chosen)


def other_name(name: str, stranger: str, rng: Random) -> str:
    """A new base name, the same in another folder, or a stranger's name altogether."""
    folder, slash, last = name.replace("\\", "/").rpartition("/")
    made_up = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7))
    extension = "." + last.rpartition(".")[2] if "." in last else ""
    return rng.choice((folder + slash + made_up + extension, f"c:/windows/temp/{last}", stranger or made_up))


def delegate(sketch: Sketch, edges: list[Edge], helper_name: str, rng: Random) -> list[Edge]:
    """Have new children, or injected processes, do some of one actor's edges. Returns the edges left as they were."""
    actor = helper = rng.choice(edges)[0]
    if sketch.kinds[actor] != Kind.PROCESS:
        return edges
    own = [edge for edge in edges if edge[0] == actor]
    moved = rng.sample(own, rng.randint(1, len(own)))
    for _ in range(rng.choice((1, 1, 2))):
        parent, helper = helper, sketch.add(Kind.PROCESS, helper_name)
        sketch.edges.append((parent, rng.choice((Action.START, Action.START, Action.REMOTE_THREAD)), helper))
    sketch.edges = [(helper, edge[1], edge[2]) if edge in moved else edge for edge in sketch.edges]
    return [edge for edge in edges if edge not in moved]
