"""Searches that are whole or fail: one answer, or every document by way of a point in time."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from connectors.elastic.connection import KEEP_ALIVE, Cluster, OpenSearch, index_path
from connectors.errors import ConnectorError, PartialResult, RejectedRequest
from connectors.retry import retried
from connectors.scope import Scope

Json = dict[str, Any]

PAGE_SIZE = 5_000  # smaller pages cost the server more, and larger ones cost more to parse
MOST_SLICES = 4
# `_shard_doc` is unique; after a sort with ties, `search_after` skips documents without an error.
# `_doc` comes first as it lets each shard jump to the page and stop at its end, where it would look at every match.
_ORDER = ["_doc", "_shard_doc"]


def scope_query(scope: Scope) -> Json:
    edges = (("gte", scope.since), ("lt", scope.until))
    bounds = {name: math.ceil(round(seconds * 1000, 3)) for name, seconds in edges if seconds is not None}
    query: Json = {"range": {scope.time_field: {**bounds, "format": "epoch_millis"}}} if bounds else {"match_all": {}}
    return shuffled(query, min_score=1 - scope.sample) if scope.sample < 1 else query


def shuffled(query: Json, seed: int = 0, **limit: float) -> Json:
    """Scores each document between 0 and 1, by chance and the same each time."""
    chance = {"random_score": {"seed": seed, "field": "_seq_no"}, "boost_mode": "replace"}
    return {"function_score": {"query": query, **chance, **limit}}


def search(cluster: Cluster, indices: Sequence[str], body: Json) -> Json:
    return _whole(cluster, index_path(",".join(indices), "_search"), {"track_total_hits": True, **body})


@dataclass
class _Slice:
    body: Json
    total: int | None = None
    read: int = 0


def pages(
    cluster: Cluster, scope: Scope, query: Json, fields: Sequence[str] | None, advance: Callable[[float], None]
) -> Iterator[list[Json]]:
    """Every hit once, in an order that does not depend on timing. A page that fails is asked for again."""
    point, opened = cluster.open_point_in_time(",".join(scope.indices))

    def fetch(part: _Slice) -> Json:
        nonlocal point
        body = {**part.body, "pit": {"id": point, "keep_alive": KEEP_ALIVE}, "track_total_hits": part.total is None}
        try:
            answer = _whole(cluster, "/_search", body)  # `filter_path` would have the server parse each document
        except RejectedRequest as error:
            if error.status != 404:
                raise
            raise PartialResult(f"{cluster.url} dropped its view of the index partway. Run this again.") from error
        point = answer.get("pit_id", point)
        return answer["hits"]

    try:
        refuse_partial(cluster.url, opened)
        count = _slice_count(cluster, scope, opened.get("_shards", {}).get("total", 1))
        body = {"query": query, "size": PAGE_SIZE, "sort": _ORDER, "_source": _source(fields)}
        slices = [_Slice(body | ({"slice": {"id": id, "max": count}} if count > 1 else {})) for id in range(count)]
        with ThreadPoolExecutor(count) as pool:
            waiting = [(part, pool.submit(fetch, part)) for part in slices]
            while waiting:
                part, answer = waiting.pop(0)
                hits = _taken(cluster, part, answer.result())
                if part.read != part.total:
                    waiting.append((part, pool.submit(fetch, part)))
                if fields is None and (bare := next((hit for hit in hits if "_source" not in hit), None)):
                    raise RejectedRequest(f"{bare['_index']} does not keep its events (`_source` is off). Use another.")
                advance(sum(one.read / one.total if one.total else one.total == 0 for one in slices) / count)
                yield hits
    finally:
        with suppress(ConnectorError):  # it expires by itself
            cluster.close_point_in_time(point)


def _slice_count(cluster: Cluster, scope: Scope, shards: int) -> int:
    """A slice that is not made of whole shards reads the stored documents out of order, which is slower than none."""
    if isinstance(cluster, OpenSearch) and shards > 1:  # it slices each index by itself
        path = index_path(",".join(scope.indices), "_field_caps")
        shards //= len(cluster.request("GET", path, {"fields": "_id"})["indices"]) or 1
    return max(1, min(MOST_SLICES, shards))


def _source(fields: Sequence[str] | None) -> Any:
    return True if fields is None else list(fields) or False


def _taken(cluster: Cluster, part: _Slice, answer: Json) -> list[Json]:
    hits = answer.get("hits", [])
    part.total = answer["total"]["value"] if part.total is None else part.total
    part.read += len(hits)
    if part.read > part.total or (not hits and part.read < part.total):
        raise PartialResult(f"{cluster.url} counted {part.total:,} events, and sent {part.read:,}. Run this again.")
    if hits:
        part.body = {**part.body, "search_after": hits[-1]["sort"]}
    return hits


def _whole(cluster: Cluster, path: str, body: Json) -> Json:
    def once() -> Json:
        answer = {"hits": {}} | cluster.request("POST", path, body=body, repeatable=False)
        refuse_partial(cluster.url, answer)
        return answer

    return retried(once, cluster.retries)


def refuse_partial(url: str, answer: Json) -> None:
    shards, clusters = answer.get("_shards", {}), answer.get("_clusters", {})
    lost = shards.get("failed") or shards.get("total", 0) - shards.get("successful", 0)
    if lost:
        reasons = [str(failure.get("reason", {}).get("reason")) for failure in shards.get("failures", [])]
        cause = ": ".join([f"{lost} of {shards['total']} shards failed", *reasons[:1]])
    elif answer.get("timed_out"):
        cause = "the search ran out of time"
    elif clusters.get("successful", 0) < clusters.get("total", 0):
        cause = "a remote cluster did not answer"
    else:
        return
    raise PartialResult(f"{url} answered only in part ({cause}). Check the cluster's health.", passing=True)
