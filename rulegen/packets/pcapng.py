"""Packets to a pcapng file."""

import os
import struct

import numpy as np
from numba import njit

from rulegen.core.whole_file import whole_file
from rulegen.packets.batch import ETHERNET, PacketBatch
from rulegen.packets.craft import crafted
from rulegen.packets.framing import BYTE_ORDER, INTERFACE, PACKET, RESOLUTION_OPTION, SECTION

REBUILT = "The source held no packet bytes. These headers are rebuilt from its fields; all else in them is made up."
_COMMENT_OPTION, _APPLICATION_OPTION = 1, 4
_MAX_COMMENT_BYTES = 60_000
_PIECE_PACKETS = 1 << 16


def write_pcapng(path: str | os.PathLike[str], batch: PacketBatch, comment: str = "") -> None:
    """Writes the whole file or nothing. Wireshark shows the comment among the capture file's properties."""
    comment = comment.encode(errors="replace")[:_MAX_COMMENT_BYTES].decode(errors="ignore")
    if batch.raw is None:
        batch, comment = crafted(batch, payloads=False), f"{comment}\n{REBUILT}".lstrip()
    links, interfaces = np.unique(batch.link, return_inverse=True)
    about = {_COMMENT_OPTION: comment.encode(), _APPLICATION_OPTION: b"rulegen"}
    with whole_file(path) as file:
        file.write(_block(SECTION, struct.pack("=IHHq", BYTE_ORDER, 1, 0, -1), about))
        for link in links.tolist() or [ETHERNET]:
            file.write(_block(INTERFACE, struct.pack("=H2xI", link, 0), {RESOLUTION_OPTION: b"\x09"}))
        for start in range(0, len(batch), _PIECE_PACKETS):
            piece = slice(start, start + _PIECE_PACKETS)
            words = np.zeros(((batch.captured[piece] + 3) // 4 + 8).sum(), np.uint32)
            _packet_blocks(batch.fields[piece], batch.raw, interfaces[piece], words, words.view(np.uint8))
            file.write(words.data)


def _block(kind: int, body: bytes, options: dict[int, bytes]) -> bytes:
    for code, value in options.items():
        if value:
            body += struct.pack("=HH", code, len(value)) + value + bytes(-len(value) % 4)
    size = len(body) + 16
    return struct.pack("=II", kind, size) + body + struct.pack("=II", 0, size)


@njit(cache=True, nogil=True, _nrt=False)
def _packet_blocks(
    fields: np.ndarray, raw: np.ndarray, interfaces: np.ndarray, words: np.ndarray, same_bytes: np.ndarray
) -> None:
    at = 0
    for row, packet in enumerate(fields):
        size = (packet.captured + 3) // 4 + 8
        words[at], words[at + 1], words[at + 2] = PACKET, size * 4, interfaces[row]
        words[at + 3], words[at + 4] = packet.time_ns >> 32, packet.time_ns & 0xFFFFFFFF
        words[at + 5], words[at + 6] = packet.captured, max(packet.length, packet.captured)
        frame, place = raw[packet.offset : packet.offset + packet.captured], same_bytes[(at + 7) * 4 :]
        for byte in range(len(frame)):
            place[byte] = frame[byte]
        at += size
        words[at - 1] = size * 4
