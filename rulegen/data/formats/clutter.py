"""Lines among a table's rows that are no events: the header again, blank rows, totals and nfdump's summary."""

import re

import numpy as np

from rulegen.data.formats.dialect import Dialect
from rulegen.data.formats.text import BOM
from rulegen.data.reading import Reading

QUOTED = rb'"(?:[^"]++|"")*+"'
_NFDUMP_SUMMARY = rb"Summary|flows,bytes,packets,.*|\d+(?:,\d+){5}"
_TOTALS = (b"Total", b"TOTAL", b"Grand Total")


class Clutter:
    def __init__(self, source: str, dialect: Dialect, header: bytes, reading: Reading) -> None:
        self._source, self._reading = source, reading
        delimiter = dialect.delimiter.encode()
        self._spaced = delimiter == b" "
        if self._spaced:
            header = _single_spaced(header)
        self._starts = [header[:16], BOM, b'""' + delimiter + b'""', *_TOTALS]
        if len(dialect.header) > 1:
            self._starts.append(delimiter * (len(dialect.header) - 1))
        split = re.escape(delimiter)
        blank = rb'(?:[ \t%b]|"")++' % split
        lines = [
            rb"(?:%b)?(?P<header>%b)" % (BOM, re.escape(header)),
            rb"(?P<total>(?:%b)(?:%b.*)?%b(?:%b.*)?)(?=\n*\Z)" % (b"|".join(_TOTALS), split, split, split),
            blank,
            *([_NFDUMP_SUMMARY] if dialect.header[:3] == ["ts", "te", "td"] else []),
        ]
        quoted = rb"(?<![^%b\n])%b" % (split, QUOTED) if dialect.quoted else rb"(?!)"
        self._pattern = re.compile(rb"(?m)^(?:%b)$|(?P<kept>%b)" % (b"|".join(lines), quoted))

    def may_be_in(self, block: bytes, line_ends: np.ndarray) -> bool:
        """A quick look at how lines start. Clutter of another width shows itself as a ragged row."""
        if self._spaced and any(gap in b"\n" + block + b"\n" for gap in (b"  ", b" \n", b"\n ")):
            return True
        data, starts = np.frombuffer(block, np.uint8), np.append(line_ends + 1, 0)
        first = data.take(starts, mode="clip")
        for start in self._starts:
            positions = starts[first == start[0]]
            for character in start:
                if not len(positions):
                    break
                positions = positions[data.take(positions, mode="clip") == character] + 1
            if len(positions):
                return True
        return False

    def removed(self, block: bytes) -> bytes:
        """The block with such lines left empty, so that the others keep their numbers."""

        def replacement(match: re.Match[bytes]) -> bytes:
            if match["header"]:
                self._reading.note(f"{self._source}: the header repeats among the rows, and was skipped there")
            if match["total"]:
                self._reading.note(f"{self._source}: a row of totals was skipped")
            return match["kept"] or b""

        return self._pattern.sub(replacement, _single_spaced(block) if self._spaced else block)


def _single_spaced(block: bytes) -> bytes:
    """Columns that were lined up with spaces, with one between each two."""
    return re.sub(rb"(?m)(%b)|^ +| +$|( ) +" % QUOTED, rb"\1\2", block)
