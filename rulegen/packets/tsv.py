"""Kitsune's input: one packet a line, as the fields that `tshark -T fields` prints."""

import codecs
from collections.abc import Iterator

import numpy as np

from rulegen.packets.batch import PacketBatch, blank_fields
from rulegen.packets.framing import BATCH_PACKETS, Unreadable
from rulegen.packets.tsv_lines import COLUMNS, read_lines

MAX_LINE_BYTES = 1 << 16
_TRIED_LINES = 10  # if none of the first so many can be read, the fault is the file's
_EXPORT = "Export it again with `tshark -T fields -E header=y`, or give the capture itself."


def is_tsv(head: bytes) -> bool:
    return COLUMNS[0] in head.decode(_encoding(head), "replace").lower()


def _encoding(head: bytes) -> str:
    """PowerShell writes tshark's output as UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


class TsvFramer:
    def __init__(self, head: bytes) -> None:
        self._text = codecs.getincrementaldecoder(_encoding(head))("replace")
        self._rest = self._header = ""
        self._roles = np.zeros(0, np.int64)
        self._time = self._lines = self._readable = 0

    def feed(self, chunk: bytes) -> Iterator[PacketBatch]:
        text = self._rest + self._text.decode(chunk).replace("\r", "\n").replace('"', "")
        lines, newline, self._rest = text.rpartition("\n")
        yield from self._batches(lines + newline)
        if len(self._rest) > MAX_LINE_BYTES:
            raise Unreadable(f"its line is longer than {MAX_LINE_BYTES:,} bytes. {_EXPORT}")

    def finish(self) -> tuple[list[PacketBatch], bool]:
        """The last packets, and whether the file was cut off."""
        is_whole = self._rest.count("\t") >= len(self._roles) - 1 or not self._rest.strip()
        last = list(self._batches(self._rest + "\n")) if is_whole else []
        if self._lines and not self._readable:
            raise _nothing_readable()
        return last, not is_whole

    def _batches(self, lines: str) -> Iterator[PacketBatch]:
        while lines and not self._header:
            line, _, lines = lines.partition("\n")
            if COLUMNS[0] in line.lower():
                self._read_header(line)
        text = np.frombuffer(lines.replace(self._header, "").encode(), np.uint8)
        at = 0
        while at < len(text):
            fields = blank_fields(min(BATCH_PACKETS, (len(text) - at) // 16 + 1))
            count, at, self._time = read_lines(text, at, self._roles, self._time, fields)
            self._lines += count
            self._readable += count - int(np.count_nonzero(fields["malformed"]))
            if self._lines >= _TRIED_LINES and not self._readable:
                raise _nothing_readable()
            if count:
                yield PacketBatch(fields[:count])

    def _read_header(self, line: str) -> None:
        names = [name.strip().lower() for name in line.split("\t")]
        if len(names) == 1:
            raise Unreadable(f"the fields are not separated by tabs. {_EXPORT}")
        if missing := [name for name in COLUMNS if name not in names]:
            raise Unreadable(f"the header lacks {', '.join(missing)}. Export them too, or give the capture itself.")
        self._header = line
        self._roles = np.array([COLUMNS.index(name) if name in COLUMNS else -1 for name in names])


def _nothing_readable() -> Unreadable:
    return Unreadable(f"no line can be read. Times must be plain seconds, and addresses numeric. {_EXPORT}")
