"""Ethernet frames made from header fields: the reverse of decoding."""

from typing import Any

import numpy as np
from numba import njit

from rulegen.packets.batch import ACK, ARP, ETHERNET, ICMP, IPV4, IPV6, TCP, UDP, PacketBatch

_LOCAL_ETHERTYPE, _LOCAL_PROTOCOL = 0x88B5, 253  # set aside for experiments; here they stand for "unknown"
_MAX_IP_BYTES = 0xFFFF
_TTL = 64


def crafted(batch: PacketBatch, *, payloads: bool) -> PacketBatch:
    """The packets with bytes: their headers, and with `payloads` zeros up to their length on the wire."""
    fields = PacketBatch(batch.fields).take(slice(None)).fields
    network = np.select([batch.ethertype == kind for kind in (IPV4, IPV6, ARP)], [20, 40, 28])
    transport = np.select([batch.protocol == kind for kind in (TCP, UDP, ICMP)], [20, 8, 8])
    headers = 14 + network + transport
    fields["length"] = np.maximum(batch.length, headers)
    fields["captured"], fields["link"] = fields["length"] if payloads else headers, ETHERNET
    fields["offset"] = np.cumsum(fields["captured"], dtype=np.int64) - fields["captured"]
    raw = np.zeros(fields["captured"].sum(dtype=np.int64), np.uint8)
    _write_frames(fields, raw)
    return PacketBatch(fields, raw)


@njit(nogil=True, _nrt=False)
def _put(frame: np.ndarray, at: int, size: int, value: int) -> None:
    for byte in range(size):
        frame[at + byte] = value >> 8 * (size - 1 - byte) & 0xFF


@njit(nogil=True, _nrt=False)
def _sum(frame: np.ndarray, start: int, stop: int) -> np.int64:
    total = np.int64(0)
    for at in range(start, stop, 2):
        total += np.int64(frame[at]) << 8 | np.int64(frame[at + 1])
    return total


@njit(nogil=True)
def _checksum(total: int) -> int:
    return 0xFFFF - total % 0xFFFF


@njit(nogil=True, _nrt=False)
def _write_transport(packet: Any, frame: np.ndarray, at: int, size: int, addresses: int) -> None:
    """`addresses` is their part of the checksum. A payload of zeros adds nothing to it."""
    pseudo_header = addresses + packet.protocol + size
    if packet.protocol == ICMP:
        _put(frame, at, 2, max(packet.icmp_type, 0) << 8 | max(packet.icmp_code, 0))
        _put(frame, at + 2, 2, _checksum(_sum(frame, at, at + 8)))
    elif packet.protocol in (TCP, UDP):
        _put(frame, at, 4, max(packet.src_port, 0) << 16 | max(packet.dst_port, 0))
        if packet.protocol == UDP:
            _put(frame, at + 4, 2, size)
            _put(frame, at + 6, 2, _checksum(pseudo_header + _sum(frame, at, at + 8)))
        else:
            _put(frame, at + 8, 4, 1 if packet.tcp_flags & ACK else 0)
            _put(frame, at + 12, 4, 5 << 28 | np.int64(packet.tcp_flags) << 16 | 0xFFFF)
            _put(frame, at + 16, 2, _checksum(pseudo_header + _sum(frame, at, at + 20)))


@njit(cache=True, nogil=True, _nrt=False)
def _write_frames(fields: np.ndarray, raw: np.ndarray) -> None:
    for packet in fields:
        frame = raw[packet.offset : packet.offset + packet.captured]
        _put(frame, 0, 6, max(packet.dst_mac, 0))
        _put(frame, 6, 6, max(packet.src_mac, 0))
        _put(frame, 12, 2, np.int64(packet.ethertype) if packet.ethertype > 0 else _LOCAL_ETHERTYPE)
        size = min(packet.length - 14, _MAX_IP_BYTES)
        protocol = np.int64(packet.protocol) if packet.protocol >= 0 else _LOCAL_PROTOCOL
        if packet.ethertype == IPV4:
            _put(frame, 14, 4, 0x45 << 24 | size)
            _put(frame, 22, 2, _TTL << 8 | protocol)
            _put(frame, 26, 4, packet.src_low)
            _put(frame, 30, 4, packet.dst_low)
            _put(frame, 24, 2, _checksum(_sum(frame, 14, 34)))
            _write_transport(packet, frame, 34, size - 20, _sum(frame, 26, 34))
        elif packet.ethertype == IPV6:
            _put(frame, 14, 8, 6 << 60 | size - 40 << 16 | protocol << 8 | _TTL)
            for number, half in enumerate((packet.src_high, packet.src_low, packet.dst_high, packet.dst_low)):
                _put(frame, 22 + 8 * number, 8, half)
            _write_transport(packet, frame, 54, size - 40, _sum(frame, 22, 54))
        elif packet.ethertype == ARP:
            _put(frame, 14, 8, ETHERNET << 48 | IPV4 << 32 | 0x0604 << 16 | max(packet.arp_op, 0))
            _put(frame, 22, 6, max(packet.arp_src_mac, 0))
            _put(frame, 28, 4, packet.src_low)
            _put(frame, 32, 6, max(packet.arp_dst_mac, 0))
            _put(frame, 38, 4, packet.dst_low)
