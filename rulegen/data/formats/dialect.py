"""What the first lines of a delimited file show: its delimiter, its header and its decimal marks."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rulegen.core.errors import BadInput, UnknownFormat
from rulegen.data.formats.nested import limit_fields
from rulegen.data.formats.text import Text
from rulegen.data.numerals import COMMA, NUMBER, PLACEHOLDERS, POINT, SPELLINGS, UNSETTLED, UNSETTLED_POINT
from rulegen.data.options import ReadOptions

_DELIMITERS = ",\t;| "
_SAMPLE_ROWS = 60
_VALUE = re.compile(rf"{NUMBER}|\d+([-/.:, T]\d+)+Z?")  # a number, address or time, which no field is named


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool
    header: list[str]
    header_lines: tuple[int, int]  # the first, and the one after the last, from 0
    agreement: float  # the share of sampled rows that are as wide as the header
    named: bool  # the header holds names, not values


def find_dialect(text: Text, options: ReadOptions) -> Dialect:
    if options.delimiter is not None and (len(options.delimiter.encode()) != 1 or options.delimiter in '\r\n"\0'):
        raise BadInput(f"--delimiter {options.delimiter!r}: give one ASCII character, or 'tab'.")
    lines = _lines(text)
    present = [delimiter for delimiter in options.delimiter or _DELIMITERS if delimiter.encode() in text.sample]
    found = [dialect for delimiter in present if (dialect := _dialect(lines, delimiter))]
    # Spaces also separate words, so they count only where nothing else does.
    best = max(
        found,
        key=lambda one: (one.delimiter != " ", one.named, round(one.agreement, 1), len(one.header)),
        default=None,
    )
    if best is None:
        first = next((number for number, line in enumerate(lines) if line.strip()), 0)
        if re.fullmatch(r'"?[^\W\d][\w.@/-]*( [\w./-]+){0,3}"?', lines[first].strip()):
            return Dialect(
                options.delimiter or ",", True, [lines[first].strip().strip('"')], (first, first + 1), 1, True
            )
    if best is None or (best.delimiter == " " and best.agreement < 0.6):
        raise UnknownFormat(
            f"{text.name}: this is not CSV, JSON, Parquet or a Zeek log. "
            "Export the events in one of these, or name what separates the fields with --delimiter."
        )
    limit_fields(text.name, len(best.header))
    if not best.named:
        raise BadInput(
            f"{text.name}: line {best.header_lines[0] + 1} holds values where field names should be. "
            "Add a header line that names every field."
        )
    return best


def decimal_marks(text: Text, dialect: Dialect, options: ReadOptions) -> list[str]:
    """Each column's decimal mark: what its own values show, else what the other columns' show."""
    width = len(dialect.header)
    if options.decimal:
        return [options.decimal] * width
    if dialect.delimiter == "," and not re.search(rb'"[-+\d.]+,\d', text.sample):
        return [POINT] * width
    rows = [row for row, _ in _rows(_lines(text)[dialect.header_lines[1] :], dialect.delimiter, dialect.quoted)]
    rows = [row for row in rows if len(row) == width and row != dialect.header]
    shown = [_mark_shown({row[at] for row in rows}) for at in range(width)]
    if dialect.delimiter == ";":
        usual = COMMA if COMMA in shown else POINT if POINT in shown else UNSETTLED_POINT
        return [mark or usual for mark in shown]
    if POINT in shown:
        return [POINT] * width  # beside decimal points, 80,53 is a list
    return [COMMA if COMMA in shown else POINT if dialect.delimiter == "," else UNSETTLED] * width


def _mark_shown(cells: set[str]) -> str | None:
    values = [cell for cell in cells if cell.lower() not in PLACEHOLDERS and "inf" not in cell.lower()]
    fitting = [mark for mark, spelling in SPELLINGS.items() if all(map(re.compile(spelling).fullmatch, values))]
    return fitting[0] if len(fitting) == 1 else None


def _lines(text: Text) -> list[str]:
    lines = [line + "\n" for line in text.sample.decode().split("\n")]
    return lines[:-1] if len(lines) > _SAMPLE_ROWS else lines


def _rows(lines: Sequence[str], delimiter: str, quoted: bool) -> Iterator[tuple[list[str], tuple[int, int]]]:
    """The rows that are not blank, each with the lines that it spans."""
    reader = csv.reader(
        (line.strip(" \n").replace("\r", " ") + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    start = 0
    while True:
        try:
            row = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:  # a cell too long for the csv module, which Arrow will read
            row = []
        if any(row):
            yield row, (start, reader.line_num)
        start = reader.line_num


def _dialect(lines: Sequence[str], delimiter: str) -> Dialect | None:
    # Tools that write tabs seldom quote, and then a command line may start with a quote of its own.
    quoted = delimiter != "\t" or not any(re.search(r'(^|\t)"[^"\t]+" +[^\s"]', line) for line in lines if '"' in line)
    rows = list(islice(_rows(lines, delimiter, quoted), _SAMPLE_ROWS))
    widths = Counter(len(row) for row, _ in rows)
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    if width < 2 or (rows[0][0][0].startswith("sep=") and len(rows) == 1):
        return None
    filled = [sum(map(bool, row)) for row, _ in rows]
    usual = max(count for count, (row, _) in zip(filled, rows, strict=True) if len(row) == width)
    for at, (row, span) in enumerate(rows):
        is_title = filled[at] <= usual / 2 or (len(row) != width and filled[at] <= 2)
        is_comment = row[0].startswith("#") and len(row) != width
        if not (is_title or is_comment) or (len(row) == filled[at] == width):
            below = [other for other, _ in rows[at + 1 :] if other != row]
            agreement = sum(len(other) == len(row) for other in below) / len(below) if below else 1
            return Dialect(delimiter, quoted, row, span, agreement, _holds_names(row, below))
    return None


def _holds_names(header: list[str], below: list[list[str]]) -> bool:
    if sum("=" in cell for cell in header) > len(header) / 2 or header[0].startswith(("{", "[{")):
        return False
    values = [cell for cell in header if _VALUE.fullmatch(cell)]
    if not values:
        return True
    # Columns may be numbered, or named for event ids.
    numbered = all(cell.isdecimal() and len(cell) < 6 for cell in values) and values == sorted(set(values), key=int)
    words = [(at, cell) for at, cell in enumerate(header) if cell and cell not in values]
    recurs = any(row[at : at + 1] == [cell] for at, cell in words for row in below)
    return numbered and len(values) > 2 and not recurs
