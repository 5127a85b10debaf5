"""Finds the packets in the bytes of a pcap or pcapng file."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from rulegen.packets.batch import SECOND, PacketBatch, blank_fields
from rulegen.packets.decode import LINK_TYPES, decode

MAX_FRAME_BYTES = 1 << 20
MAX_BLOCK_BYTES = 16 << 20
MAX_INTERFACES = 4096
BATCH_PACKETS = 8192

SECTION, INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, PACKET = 0x0A0D0D0A, 1, 2, 3, 6
BYTE_ORDER = 0x1A2B3C4D
RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
# By magic number: nanoseconds per tick, and the size of a record's header.
_PCAP_KINDS = {0xA1B2C3D4: (1000, 16), 0xA1B23C4D: (1, 16), 0xA1B2CD34: (1000, 24)}
_PCAP_HEADER = 24
LAST_SECOND = 1 << 33
_INTERFACE_FIELDS = np.dtype([("link", "i8"), ("snapshot", "i8"), ("ticks", "u8"), ("shift", "i8")])
# Why a scan stopped.
_GO_ON, _DESCRIPTION, _BAD_LENGTH, _BAD_INTERFACE = range(4)


class Unreadable(Exception):
    """Nothing after this point in a capture can be trusted. The reader adds the file and the frame."""


def framer_for(head: bytes) -> "Framer | None":
    for order in ("little", "big"):
        magic = int.from_bytes(head[:4], order)
        if magic in _PCAP_KINDS:
            return _Pcap(order == "big", *_PCAP_KINDS[magic])
    return _Pcapng() if head.startswith(SECTION.to_bytes(4)) else None


class Framer:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, chunk: bytes) -> Iterator[PacketBatch]:
        """The packets that this chunk completes."""
        raw = np.frombuffer(self._rest + chunk, np.uint8)
        at = 0
        while True:
            fields = blank_fields(min(BATCH_PACKETS, (len(raw) - at) // 16 + 1))
            count, reached, problem = self._scan(raw, at, fields)
            unknown = np.flatnonzero(~_KNOWN_LINK[fields["link"][:count]])
            if len(unknown):
                count, problem = unknown[0], _unknown_link(fields["link"][unknown[0]])
            if count:
                batch = PacketBatch(fields[:count], raw[at:reached])
                batch.offset[:] -= at
                decode(batch.fields, batch.raw)
                yield batch
            if problem:
                raise Unreadable(problem)
            at = reached
            if count < len(fields):
                break
        self._rest = raw[at:].tobytes()

    def finish(self) -> tuple[list[PacketBatch], bool]:
        """The last packets, and whether the file was cut off."""
        return [], bool(self._rest)

    def _scan(self, raw: np.ndarray, at: int, fields: np.ndarray) -> tuple[int, int, str | None]:
        """How many packets it put in `fields`, the byte that it reached, and any damage there."""
        raise NotImplementedError


_KNOWN_LINK = np.zeros(1 << 16, bool)
_KNOWN_LINK[list(LINK_TYPES)] = True
_REPAIR = "Copy the file again, or keep the frames before it with `editcap -r`."
_PROBLEMS = {
    _BAD_LENGTH: f"its stated length is impossible, so the file is damaged. {_REPAIR}",
    _BAD_INTERFACE: f"it names an interface that the file does not describe. {_REPAIR}",
}


def _unknown_link(link: int) -> str:
    return (
        f"link type {link} is not one that rulegen decodes. "
        "Capture on an Ethernet, raw IP or loopback interface, or on Linux's `any`."
    )


class _Pcap(Framer):
    def __init__(self, big: bool, tick: int, header: int) -> None:
        super().__init__()
        self._big, self._tick, self._header = big, tick, header
        self._link: int | None = None

    def _scan(self, raw: np.ndarray, at: int, fields: np.ndarray) -> tuple[int, int, str | None]:
        if self._link is None:
            if len(raw) < _PCAP_HEADER:
                return 0, 0, None
            self._link = struct.unpack_from(">I" if self._big else "<I", raw.data, 20)[0] & 0xFFFF
            at = _PCAP_HEADER
        count, at, stop = _scan_pcap(raw, at, fields, self._big, self._tick, self._header, self._link)
        return count, at, _PROBLEMS.get(stop)


class _Pcapng(Framer):
    def __init__(self) -> None:
        super().__init__()
        self._order = "<"
        self._interfaces = np.zeros(MAX_INTERFACES, _INTERFACE_FIELDS)
        self._described = 0
        self._last_time = np.zeros(1, np.int64)

    def _scan(self, raw: np.ndarray, at: int, fields: np.ndarray) -> tuple[int, int, str | None]:
        count = 0
        while True:
            interfaces = self._interfaces[: self._described]
            count, at, stop, big = _scan_pcapng(raw, at, fields, count, self._order == ">", interfaces, self._last_time)
            if stop != _DESCRIPTION:
                return count, at, _PROBLEMS.get(stop)
            self._order = ">" if big else "<"
            kind, size = struct.unpack_from(self._order + "II", raw.data, at)
            if kind == SECTION:
                self._described = 0
            elif problem := self._describe(raw[at + 8 : at + size - 4].tobytes()):
                return count, at, problem
            at += size

    def _describe(self, body: bytes) -> str | None:
        if self._described == MAX_INTERFACES:
            return f"a section describes more than {MAX_INTERFACES:,} interfaces. {_REPAIR}"
        link, snapshot = struct.unpack_from(self._order + "H2xI", body)
        ticks, shift, at = 10**6, 0, 8
        while at + 4 <= len(body):
            code, size = struct.unpack_from(self._order + "HH", body, at)
            value = body[at + 4 : at + 4 + size]
            if code == 0:
                break
            if code == RESOLUTION_OPTION and len(value) == 1:
                ticks = 2 ** (value[0] & 0x7F) if value[0] & 0x80 else 10 ** value[0]
            elif code == _OFFSET_OPTION and len(value) == 8:
                (shift,) = struct.unpack(self._order + "q", value)
            at += 4 + (size + 3) // 4 * 4
        if ticks >= 1 << 64 or abs(shift) > LAST_SECOND:
            return f"its interface has an impossible clock, so the file is damaged. {_REPAIR}"
        self._interfaces[self._described] = link, snapshot, ticks, shift
        self._described += 1
        return None


@njit(nogil=True, _nrt=False)
def _word(raw: np.ndarray, at: int, big: bool) -> int:
    a, b, c, d = np.int64(raw[at]), np.int64(raw[at + 1]), np.int64(raw[at + 2]), np.int64(raw[at + 3])
    return int(a << 24 | b << 16 | c << 8 | d if big else d << 24 | c << 16 | b << 8 | a)


@njit(cache=True, nogil=True)
def _scan_pcap(
    raw: np.ndarray, at: int, fields: np.ndarray, big: bool, tick: int, header: int, link: int
) -> tuple[int, int, int]:
    count = 0
    while count < len(fields) and at + header <= len(raw):
        seconds, captured, length = _word(raw, at, big), _word(raw, at + 8, big), _word(raw, at + 12, big)
        if captured > MAX_FRAME_BYTES or seconds == captured == length == 0:
            return count, at, _BAD_LENGTH
        if at + header + captured > len(raw):
            break
        packet = fields[count]
        packet.time_ns = seconds * SECOND + _word(raw, at + 4, big) * tick
        packet.offset, packet.captured, packet.length, packet.link = at + header, captured, length, link
        packet.malformed = captured > length
        at += header + captured
        count += 1
    return count, at, _GO_ON


@njit(nogil=True, error_model="numpy")
def _nanoseconds(high: int, low: int, interface: Any) -> int:
    """Negative for a time that cannot be."""
    stamp, ticks, second = np.uint64(high) << np.uint64(32) | np.uint64(low), interface.ticks, np.uint64(SECOND)
    seconds, rest = stamp // ticks, stamp % ticks
    if seconds > LAST_SECOND or not 0 <= np.int64(seconds) + interface.shift <= LAST_SECOND:
        return -1
    exact = ticks <= np.uint64(1 << 34)  # beyond it, the product overflows
    part = np.int64(rest * second // ticks) if exact else np.int64(rest / (ticks / SECOND))
    return (np.int64(seconds) + interface.shift) * SECOND + part


@njit(cache=True, nogil=True)
def _scan_pcapng(
    raw: np.ndarray, at: int, fields: np.ndarray, count: int, big: bool, interfaces: np.ndarray, last_time: np.ndarray
) -> tuple[int, int, int, bool]:
    """Stops at each whole block that describes a section or an interface, and gives its byte order."""
    while count < len(fields) and at + 12 <= len(raw):
        kind = _word(raw, at, big)
        if kind == SECTION:
            big = _word(raw, at + 8, True) == BYTE_ORDER
        size = _word(raw, at + 4, big)
        timed = kind in (PACKET, _OLD_PACKET)
        least = 32 if timed else 28 if kind == SECTION else 20 if kind == INTERFACE else 12
        if size % 4 or not least <= size <= MAX_BLOCK_BYTES:
            return count, at, _BAD_LENGTH, big
        if at + size > len(raw):
            break
        if _word(raw, at + size - 4, big) != size:
            return count, at, _BAD_LENGTH, big
        if kind in (SECTION, INTERFACE):
            return count, at, _DESCRIPTION, big
        if timed or kind == _SIMPLE_PACKET:
            number = _word(raw, at + 8, big) if timed else 0
            if kind == _OLD_PACKET:
                number = number >> 16 if big else number & 0xFFFF
            if number >= len(interfaces):
                return count, at, _BAD_INTERFACE, big
            interface, packet = interfaces[number], fields[count]
            start = 28 if timed else 12
            length, room = _word(raw, at + start - 4, big), min(size - start - 4, MAX_FRAME_BYTES)
            captured = _word(raw, at + 20, big) if timed else min(length, interface.snapshot or length)
            packet.malformed = captured > min(room, length)
            if timed:
                time = _nanoseconds(_word(raw, at + 12, big), _word(raw, at + 16, big), interface)
                packet.malformed |= time < 0
                last_time[0] = last_time[0] if time < 0 else time
            packet.time_ns, packet.link = last_time[0], interface.link
            packet.offset, packet.captured, packet.length = at + start, max(0, min(captured, room)), length
            count += 1
        at += size
    return count, at, _GO_ON, big
