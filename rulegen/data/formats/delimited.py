"""CSV, TSV and their kin, as tools and spreadsheets save them."""

import re
from collections.abc import Iterator

import numpy as np

from rulegen.core.errors import BadInput
from rulegen.data.formats import zeek
from rulegen.data.formats.cells import RaggedRow, Rows
from rulegen.data.formats.dialect import Dialect, decimal_marks, find_dialect
from rulegen.data.formats.text import BOM, MAX_ROW_BYTES, Text
from rulegen.data.numerals import POINT, UNSETTLED
from rulegen.data.reading import Batch, Reading

_UNNAMED = "Unnamed: "  # as pandas has it, so that a file and its DataFrame agree
_QUOTED = rb'"(?:[^"]++|"")*+"'
_NFDUMP_SUMMARY = rb"Summary|flows,bytes,packets,.*|\d+(?:,\d+){5}"


def recognises(start: bytes) -> bool:
    """Any text that is nothing else."""
    return True


def read(text: Text, reading: Reading) -> Iterator[Batch]:
    dialect = find_dialect(text, reading.options)
    first, after = dialect.header_lines
    lines = text.sample.split(b"\n", after)[:after]
    if any(line.strip(b' \t,;"') for line in lines[:first]):
        reading.note(f"{text.name}: the header is line {first + 1}; the lines above it were skipped")
    names = _field_names(dialect.header, reading)
    marks = dict(zip(names, decimal_marks(text, dialect, reading.options), strict=True))
    typed = set(marks.values()) <= {POINT, UNSETTLED}
    rows = Rows(text.name, names, dialect.delimiter, dialect.quoted, reading)
    clutter = _Clutter(text.name, dialect, b"\n".join(lines[first:]), reading)
    zeek_types = zeek.USUAL_TYPES if "id.orig_h" in names else {}
    line, previous = after + 1, b""
    for block in _whole_rows(text, dialect, skip=sum(len(one) + 1 for one in lines)):
        line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        if dialect.delimiter == " ":
            block = _single_spaced(block)
        if dialect.delimiter == " " or clutter.may_be_in(block, line_ends):
            block = clutter.removed(block)
        try:
            count, columns = rows.parse(block, line, typed=typed)
        except RaggedRow:
            count, columns = rows.parse(clutter.removed(block), line, typed=typed)
        if count and not block.endswith(b"\n") and reading.is_label(names[-1]):
            _refuse_cut_label(text.name, block, text.sample + previous, dialect.delimiter.encode())
        for name, column in list(columns.items()):
            if name.startswith(_UNNAMED) and column.null_count == count:
                del columns[name]
            elif name in zeek_types:
                columns[name] = zeek.decoded(column, zeek_types[name])
        yield Batch(text.name, count, columns, {name: mark for name, mark in marks.items() if name not in zeek_types})
        line, previous = line + len(line_ends), block


def _field_names(header: list[str], reading: Reading) -> list[str]:
    """Trimmed names, in the letter case of the first file that had them."""
    names = [cell.strip("\ufeff") or f"{_UNNAMED}{position}" for position, cell in enumerate(header)]
    spellings = reading.header_spellings
    alone = {name for name in names if len({other for other in names if other.casefold() == name.casefold()}) == 1}
    return [spellings.setdefault(name.casefold(), name) if name in alone else name for name in names]


def _whole_rows(text: Text, dialect: Dialect, skip: int) -> Iterator[bytes]:
    """Blocks that do not end inside quotes."""
    delimiter = re.escape(dialect.delimiter.encode())
    # A quote opens a value only at the start of a field, and then closes it at the end of one.
    value = rb'(?<![^%b\n])%b(?= *(?:[%b\n]|\Z))|(?<=[^%b\n])"' % (delimiter, _QUOTED, delimiter, delimiter)
    complete = re.compile(rb'(?:(?:[^"\n]++|%b)*+(?:\n|\Z))*+' % value)
    rest = b""
    for block in text.blocks(skip):
        block = rest + block
        rows = complete.match(block) if dialect.quoted and b'"' in block else None
        end = rows.end() if rows else len(block)
        if end:
            yield block[:end]
        rest = block[end:]
        if len(rest) > MAX_ROW_BYTES:
            break
    if rest:
        raise BadInput(
            f"{text.name}: a quote is not closed at the end of its field, in the row that starts "
            f"{rest[:60].decode(errors='replace')!r}. If the file is cut off, export it again; otherwise mend that row."
        )


def _single_spaced(block: bytes) -> bytes:
    if b"  " not in block and b" \n" not in block and b"\n " not in block and block.strip(b" ") == block:
        return block
    return re.sub(rb"(?m)(%b)|^ +| +$|( ) +" % _QUOTED, rb"\1\2", block)


class _Clutter:
    """Lines among the rows that are no events: the header again, blank rows and nfdump's summary."""

    def __init__(self, source: str, dialect: Dialect, header: bytes, reading: Reading) -> None:
        self._source, self._reading = source, reading
        delimiter = dialect.delimiter.encode()
        if delimiter == b" ":
            header = _single_spaced(header)
        blank = delimiter * min(len(dialect.header) - 1, 8)
        self._starts = [header[:8], BOM, b'""' + delimiter + b'""', *filter(None, [blank])]
        others = rb'(?:[ \t%b]|"")++' % re.escape(delimiter)
        if dialect.header[:3] == ["ts", "te", "td"]:
            others += b"|" + _NFDUMP_SUMMARY
        kept = rb"(?<![^%b\n])%b" % (re.escape(delimiter), _QUOTED) if dialect.quoted else rb"(?!)"
        self._pattern = re.compile(rb"(?m)^(?:(?:%b)?(%b)|%b)$|(%b)" % (BOM, re.escape(header), others, kept))

    def may_be_in(self, block: bytes, line_ends: np.ndarray) -> bool:
        """A quick look at how lines start. Clutter of another width shows itself as a ragged row."""
        data = np.frombuffer(block, np.uint8)
        for start in self._starts:
            positions = np.append(line_ends + 1, 0)
            for character in start:
                positions = positions[data.take(positions, mode="clip") == character] + 1
            if len(positions):
                return True
        return False

    def removed(self, block: bytes) -> bytes:
        """The block with such lines left empty, so that the others keep their numbers."""

        def replacement(match: re.Match[bytes]) -> bytes:
            if match[1]:
                self._reading.note(f"{self._source}: the header repeats among the rows, and was skipped there")
            return match[2] or b""

        return self._pattern.sub(replacement, block)


def _refuse_cut_label(source: str, last_row: bytes, earlier: bytes, delimiter: bytes) -> None:
    """A file cut inside its last field has every field, but would add a class such as "BENI"."""
    label = delimiter + last_row.rpartition(delimiter)[2]
    longer = re.search(re.escape(label) + rb"[^%b\n]+\n" % re.escape(delimiter), earlier[earlier.find(b"\n") :])
    if longer and label + b"\n" not in earlier and not label[1:].isdigit():
        raise BadInput(
            f"{source}: the last line stops at the label {label[1:].decode()!r}, so the file seems cut off. "
            "Copy or export it again or, if that label is whole, end the line."
        )
