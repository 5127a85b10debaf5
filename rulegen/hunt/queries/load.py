"""A query from a file, or by the name of one that is built in."""

import difflib
import os
from pathlib import Path

from rulegen.core.errors import BadInput
from rulegen.hunt.queries.node_link import read_node_link_query
from rulegen.hunt.queries.query import Query
from rulegen.hunt.queries.yaml_query import read_yaml_query

ALL = "all"
MAX_BYTES = 1 << 20


def built_in_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.yml"))}


def load_queries(query: str | os.PathLike[str]) -> list[Query]:
    """`all` gives every built-in query. A built-in name wins over a file of that name, which `./NAME` reaches."""
    if query == ALL:
        return [_read(path) for path in built_in_files().values()]
    return [_read(query_file(query))]


def query_file(query: str | os.PathLike[str]) -> Path:
    built_in = built_in_files()
    if isinstance(query, str) and query in built_in:
        return built_in[query]
    if not os.path.exists(query) or os.path.isdir(query):
        close = difflib.get_close_matches(str(query), built_in, 1)
        advice = f"Did you mean {close[0]}?" if close else "The query comes first, and `--list` names those built in."
        raise BadInput(f"{query} is neither a query file nor a built-in query. {advice}")
    return Path(query)


def _read(path: Path) -> Query:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise BadInput(f"it is over {MAX_BYTES >> 20} MB, which no query is. Give the query before the logs.")
        return (read_node_link_query if path.suffix.lower() == ".json" else read_yaml_query)(content, path.stem)
    except BadInput as error:
        raise BadInput(f"Query {path}: {error}") from error
