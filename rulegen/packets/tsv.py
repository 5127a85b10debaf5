"""Kitsune's input: one packet a line, as the fields that `tshark -T fields` prints."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache
from operator import itemgetter
from socket import AF_INET, inet_pton

import numpy as np

from rulegen.packets import batch as packets
from rulegen.packets.batch import ABSENT, SECOND, PacketBatch, blank_fields, ip_halves
from rulegen.packets.framing import BATCH_PACKETS, Unreadable

MAX_LINE_BYTES = 1 << 16
COLUMNS = (
    *("frame.time_epoch", "frame.len", "eth.src", "eth.dst", "ip.src", "ip.dst"),
    *("tcp.srcport", "tcp.dstport", "udp.srcport", "udp.dstport", "icmp.type", "icmp.code", "arp.opcode"),
    *("arp.src.hw_mac", "arp.src.proto_ipv4", "arp.dst.hw_mac", "arp.dst.proto_ipv4", "ipv6.src", "ipv6.dst"),
)
_FILLED = (
    *("time_ns", "length", "src_mac", "dst_mac", "arp_src_mac", "arp_dst_mac", "ethertype", "has_ip"),
    *("src_high", "src_low", "dst_high", "dst_low", "protocol", "src_port", "dst_port", "icmp_type", "icmp_code"),
    "arp_op",
)
_TIME = re.compile(r"([0-8]?\d{1,9})(?:\.(\d{1,9})\d*)?", re.ASCII)
_UNREAD = (0, *blank_fields(1)[list(_FILLED[2:])].item())


def is_tsv(head: bytes) -> bool:
    return COLUMNS[0] in head.decode(_encoding(head), "replace").partition("\n")[0].lower()


def _encoding(head: bytes) -> str:
    """PowerShell writes tshark's output as UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


class TsvFramer:
    def __init__(self, head: bytes) -> None:
        self._text = codecs.getincrementaldecoder(_encoding(head))("replace")
        self._rest = ""
        self._names: list[str] = []
        self._time = 0

    def feed(self, chunk: bytes) -> Iterator[PacketBatch]:
        *lines, self._rest = (self._rest + self._text.decode(chunk)).replace("\r", "").replace('"', "").split("\n")
        if lines and not self._names:
            self._read_header(lines[0])
        lines = [line for line in lines if line != self._header and line.strip()]
        for start in range(0, len(lines), BATCH_PACKETS):
            yield self._batch(lines[start : start + BATCH_PACKETS])
        if len(self._rest) > MAX_LINE_BYTES:
            raise Unreadable(f"its line is longer than {MAX_LINE_BYTES:,} bytes. Export the file again.")

    def finish(self) -> tuple[list[PacketBatch], bool]:
        if not self._names or not self._rest.strip():
            return [], False
        whole = self._rest.count("\t") == len(self._names) - 1
        return [self._batch([self._rest])] if whole else [], not whole

    def _read_header(self, line: str) -> None:
        self._header, self._names = line, [name.strip().lower() for name in line.split("\t")]
        if len(self._names) == 1:
            raise Unreadable("the fields are not separated by tabs. Export them with `tshark -T fields -E header=y`.")
        if missing := [name for name in COLUMNS if name not in self._names]:
            raise Unreadable(f"the header lacks {', '.join(missing)}. Export them too, or give the capture itself.")
        self._pick = itemgetter(*map(self._names.index, COLUMNS))

    def _batch(self, lines: list[str]) -> PacketBatch:
        rows, malformed = [], []
        width = len(self._names)
        for line in lines:
            cells = line.split("\t")
            try:
                # Editors strip the tabs at the end of a line.
                cells = self._pick(cells if len(cells) == width else cells + [""] * (width - len(cells)))
                self._time = _nanoseconds(cells[0])
                rows.append((self._time, _number(cells[1] or "none", packets.SECOND), *_headers(cells[2:])))
            except (ValueError, OSError):
                malformed.append(len(rows))
                rows.append((self._time, *_UNREAD))
        fields = blank_fields(len(rows))
        for name, column in zip(_FILLED, np.array(rows, np.int64).T, strict=True):
            fields[name] = column
        fields["captured"], fields["link"] = fields["length"], packets.ETHERNET
        fields["malformed"][malformed] = True
        return PacketBatch(fields)


def _nanoseconds(text: str) -> int:
    if not (parts := _TIME.fullmatch(text.strip())):
        raise ValueError(text)
    return int(parts[1]) * SECOND + int((parts[2] or "").ljust(9, "0"))


@lru_cache(1 << 14)
def _headers(cells: tuple[str, ...]) -> tuple[int, ...]:
    # Without `-E occurrence=f`, tshark lists the values of quoted and tunnelled headers after the first.
    first = [cell.partition(",")[0].strip() for cell in cells]
    src_mac, dst_mac, src_4, dst_4, src_tcp, dst_tcp, src_udp, dst_udp, icmp_type, icmp_code, *rest = first
    arp_op, arp_src_mac, arp_src, arp_dst_mac, arp_dst, src_6, dst_6 = rest
    ethertype = packets.IPV4 if src_4 else packets.IPV6 if src_6 else packets.ARP if arp_op else ABSENT
    protocol = packets.ICMP if icmp_type else packets.TCP if src_tcp else packets.UDP if src_udp else ABSENT
    src, dst = src_4 or src_6 or arp_src, dst_4 or dst_6 or arp_dst
    return (
        *(_mac(src_mac), _mac(dst_mac), _mac(arp_src_mac), _mac(arp_dst_mac), ethertype, bool(src)),
        *((*_ip(src), *_ip(dst)) if src or dst else (0, 0, 0, 0)),
        *(protocol, _number(src_tcp or src_udp, 0xFFFF), _number(dst_tcp or dst_udp, 0xFFFF)),
        *(_number(icmp_type, 0xFF), _number(icmp_code, 0xFF), _number(arp_op, 0xFFFF)),
    )


def _number(text: str, most: int) -> int:
    if not text:
        return ABSENT
    if not 0 <= (value := int(text)) <= most:
        raise ValueError(text)
    return value


def _mac(text: str) -> int:
    if not text:
        return ABSENT
    if len(address := bytes.fromhex(text.replace(":", ""))) != 6:
        raise ValueError(text)
    return int.from_bytes(address)


def _ip(text: str) -> tuple[int, int]:
    return ip_halves(text) if ":" in text else (0, packets.MAPPED | int.from_bytes(inet_pton(AF_INET, text)))
