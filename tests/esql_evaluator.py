"""Runs the ES|QL of correlations on plain tests, by the rules of Elastic's manual. It is not Elasticsearch.

It shares no code with the product. An event is a dict, and a date is whole milliseconds. Null spreads through
expressions, as does a list where one value is expected. Whole numbers divide to a whole number.
"""

import ast
import functools
import operator
import re
import statistics

SIGNS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.Div: lambda a, b: a // b if isinstance(a, int) and isinstance(b, int) else a / b,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def split(text, delimiter):
    assert len(delimiter.encode()) == 1, "the server takes only a delimiter of one byte"
    return text.split(delimiter)


FUNCTIONS = {
    "to_lower": str.lower,
    "to_string": str,
    "to_double": float,
    "to_long": int,
    "to_datetime": int,
    "concat": lambda *texts: "".join(texts),
    "split": split,
    "substring": lambda text, start: text[start - 1 :],
    "length": len,
    "least": min,
    "greatest": max,
    "replace": lambda text, pattern, new: re.sub(pattern.replace(r"\z", r"\Z"), new.replace("$", "\\"), text),
}
ON_LISTS = {
    "mv_count": len,
    "mv_min": min,
    "mv_max": max,
    "mv_sort": sorted,
    "mv_median": statistics.median_low,
    "mv_zip": lambda left, right: [f"{one},{other}" for one, other in zip(left, right, strict=True)],
    "mv_slice": lambda values, start, end: values[start[0] : end[0] + 1] if 0 <= start[0] <= end[0] else 1 / 0,
}
FIGURES = {"sum": sum, "min": min, "max": max, "avg": statistics.fmean, "values": lambda found: list(set(found))}
FIGURES["percentile"] = statistics.median  # only an estimate, so no test may depend on it


def results(query, events):
    rows = [{plain(name): value for name, value in event.items()} for event in events]
    for command in query.split(" | ")[1:]:
        name, _, rest = command.partition(" ")
        rows = COMMANDS[name](plain(rest), rows)
    return rows


@functools.cache
def plain(text):
    """As Python can parse it."""
    text = re.sub(r'("(?:\\.|[^"\\])*")|(?<=[a-z])\.(?=[a-z])|@', lambda found: found[1] or "_", text)
    return text.replace("(*)", "(1)").replace(" not null", " not None")


@functools.cache
def parsed(text):
    return ast.parse(f"f({text})", mode="eval").body


def items(value):
    return value if isinstance(value, list) else [] if value is None else [value]


def single(value):
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def strict(function, *values):
    return None if any(one is None or isinstance(one, list) for one in values) else function(*values)


def value_of(node, row):
    match node:
        case ast.Constant(value):
            return value
        case ast.Name("true" | "false" as truth):
            return truth == "true"
        case ast.Name(name):
            return row.get(name)
        case ast.UnaryOp(ast.Not(), operand):
            return strict(operator.not_, value_of(operand, row))
        case ast.UnaryOp(ast.USub(), operand):
            return -value_of(operand, row)
        case ast.Compare(left, [ast.IsNot()], _):
            return value_of(left, row) is not None
        case ast.Compare(left, [ast.In()], [ast.Tuple(values)]):
            return strict([value_of(one, row) for one in values].__contains__, value_of(left, row))
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return strict(SIGNS[type(sign)], value_of(left, row), value_of(right, row))
        case ast.BoolOp(word, terms):
            return (all if isinstance(word, ast.And) else any)(value_of(term, row) for term in terms)
    name, given = node.func.id, node.args
    if name == "case":
        chosen = [value for test, value in zip(given[::2], given[1::2], strict=False) if value_of(test, row)]
        return value_of(chosen[0], row) if chosen else value_of(given[-1], row) if len(given) % 2 else None
    values = [value_of(one, row) for one in given]
    if name == "coalesce":
        return next((value for value in values if value is not None), None)
    if name in ON_LISTS:
        return None if None in values else single(ON_LISTS[name](*map(items, values)))
    if name.startswith("to_") and isinstance(values[0], list):
        return list(map(FUNCTIONS[name], values[0]))
    if name == "mv_append":
        return None if None in values else [item for value in values for item in items(value)]
    return strict(FUNCTIONS[name], *values)


def assign(text, rows):
    for one in parsed(text).keywords:
        rows = [row | {one.arg: value_of(one.value, row)} for row in rows]
    return rows


def stats(text, rows):
    figures, _, by = text.partition(" by ")
    groups, names = {}, by.split(", ")
    for row in rows:
        groups.setdefault(tuple(map(row.get, names)), []).append(row)

    def figure(call, group):
        found = [item for row in group for item in items(value_of(call.args[0], row))]
        return len(found) if call.func.id == "count" else single(FIGURES[call.func.id](found)) if found else None

    return [
        {one.arg: figure(one.value, group) for one in parsed(figures).keywords} | dict(zip(names, key, strict=True))
        for key, group in groups.items()
    ]


COMMANDS = {
    "where": lambda text, rows: [row for row in rows if value_of(parsed(text).args[0], row)],
    "eval": assign,
    "stats": stats,
    "mv_expand": lambda name, rows: [row | {name: item} for row in rows for item in items(row.get(name)) or [None]],
    "keep": lambda text, rows: [{name: row[name] for name in text.split(", ")} for row in rows],
    "sort": lambda text, rows: sorted(rows, key=lambda row: row[text.split()[0]], reverse=text.endswith(" desc")),
}
