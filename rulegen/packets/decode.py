"""Frames to header fields.

Each layer checks that its header ends before `end`, the end of the captured bytes, and only then reads it. A packet is
malformed when a header contradicts itself or does not fit in `wire_end`, where the packet ended on the wire. One that
was merely cut short by the snapshot length keeps the fields that were captured.
"""

from typing import Any

import numpy as np
from numba import njit

from rulegen.packets.batch import ABSENT, ARP, ETHERNET, ICMP, ICMPV6, IPV4, IPV6, MAPPED, TCP, UDP

_LOOPBACK = (0, 108)
_RAW_IP = (12, 14, 101, 228, 229)
_COOKED, _COOKED_2 = 113, 276
LINK_TYPES = (ETHERNET, _COOKED, _COOKED_2, *_LOOPBACK, *_RAW_IP)

_VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
_MPLS, _PPPOE = (0x8847, 0x8848), 0x8864
_PPP_IPV4, _PPP_IPV6 = 0x21, 0x57
_LEAST_ETHERTYPE = 0x0600  # below it, the field is an 802.3 length
_IPV6_FAMILIES = (10, 23, 24, 28, 30)  # AF_INET6 differs by system
_FRAGMENT, _AUTHENTICATION = 44, 51
_EXTENSIONS = (0, 43, _FRAGMENT, _AUTHENTICATION, 60, 135)

_layer = njit(nogil=True, _nrt=False)  # without reference counts on the arrays, calls cost nothing


@_layer
def _number(raw: np.ndarray, at: int, size: int) -> int:
    value = np.int64(0)
    for byte in range(size):
        value = value << 8 | np.int64(raw[at + byte])
    return int(value)


@_layer
def _fits(packet: Any, needed: int, end: int, wire_end: int) -> bool:
    if needed > wire_end:
        packet.malformed = True
    return needed <= min(end, wire_end)


@_layer
def _transport(packet: Any, raw: np.ndarray, at: int, end: int, wire_end: int) -> None:
    if packet.protocol in (TCP, UDP):
        if _fits(packet, at + 4, end, wire_end):
            packet.src_port, packet.dst_port = _number(raw, at, 2), _number(raw, at + 2, 2)
        header = 8 if packet.protocol == UDP else 20
        if packet.protocol == TCP and _fits(packet, at + 14, end, wire_end):
            packet.tcp_flags = raw[at + 13]
            header = (_number(raw, at + 12, 1) >> 4) * 4
            packet.malformed |= header < 20
        packet.malformed |= at + header > wire_end
    elif packet.protocol in (ICMP, ICMPV6) and _fits(packet, at + 2, end, wire_end):
        packet.icmp_type, packet.icmp_code = raw[at], raw[at + 1]


@_layer
def _ipv4(packet: Any, raw: np.ndarray, at: int, end: int, wire_end: int) -> None:
    if not _fits(packet, at + 20, end, wire_end):
        return
    version, header = divmod(_number(raw, at, 1), 16)
    total = _number(raw, at + 2, 2) or wire_end - at  # segmentation offload leaves it 0
    if version != 4 or header < 5 or total < header * 4:
        packet.malformed = True
        return
    packet.malformed |= at + total > wire_end
    packet.has_ip, packet.protocol = True, raw[at + 9]
    packet.src_low, packet.dst_low = MAPPED | _number(raw, at + 12, 4), MAPPED | _number(raw, at + 16, 4)
    if _number(raw, at + 6, 2) & 0x1FFF == 0:  # only the first fragment has ports
        _transport(packet, raw, at + header * 4, end, min(wire_end, at + total))


@_layer
def _ipv6(packet: Any, raw: np.ndarray, at: int, end: int, wire_end: int) -> None:
    if not _fits(packet, at + 40, end, wire_end):
        return
    if raw[at] >> 4 != 6:
        packet.malformed = True
        return
    payload = _number(raw, at + 4, 2) or wire_end - at - 40  # 0 in jumbograms and under offload
    packet.malformed |= at + 40 + payload > wire_end
    wire_end = min(wire_end, at + 40 + payload)
    packet.has_ip, packet.protocol = True, raw[at + 6]
    packet.src_high, packet.src_low = _number(raw, at + 8, 8), _number(raw, at + 16, 8)
    packet.dst_high, packet.dst_low = _number(raw, at + 24, 8), _number(raw, at + 32, 8)
    at += 40
    while packet.protocol in _EXTENSIONS:
        if not _fits(packet, at + 8, end, wire_end):
            return
        extension, size = packet.protocol, _number(raw, at + 1, 1)
        packet.protocol = raw[at]
        if extension == _FRAGMENT and _number(raw, at + 2, 2) >> 3:
            return
        at += 8 if extension == _FRAGMENT else (size + 2) * 4 if extension == _AUTHENTICATION else (size + 1) * 8
    _transport(packet, raw, at, end, wire_end)


@_layer
def _arp(packet: Any, raw: np.ndarray, at: int, end: int, wire_end: int) -> None:
    if not _fits(packet, at + 8, end, wire_end):
        return
    packet.arp_op = _number(raw, at + 6, 2)
    for_ipv4_over_ethernet = _number(raw, at + 2, 4) == IPV4 << 16 | 0x0604
    if for_ipv4_over_ethernet and _fits(packet, at + 28, end, wire_end):
        packet.has_ip = True
        packet.arp_src_mac, packet.src_low = _number(raw, at + 8, 6), MAPPED | _number(raw, at + 14, 4)
        packet.arp_dst_mac, packet.dst_low = _number(raw, at + 18, 6), MAPPED | _number(raw, at + 24, 4)


@_layer
def _unwrapped(packet: Any, raw: np.ndarray, at: int, end: int, wire_end: int) -> int:
    """Steps over the tags and labels that stand between the link layer and IP or ARP."""
    while packet.ethertype in _VLAN_TAGS and _fits(packet, at + 4, end, wire_end):
        packet.ethertype = _number(raw, at + 2, 2)
        at += 4
    if packet.ethertype < _LEAST_ETHERTYPE:
        is_snap = at + 8 <= end and _number(raw, at, 6) == 0xAAAA03_000000
        packet.ethertype = _number(raw, at + 6, 2) if is_snap else ABSENT
        return at + 8
    if packet.ethertype == _PPPOE and _fits(packet, at + 8, end, wire_end):
        inside = _number(raw, at + 6, 2)
        packet.ethertype = IPV4 if inside == _PPP_IPV4 else IPV6 if inside == _PPP_IPV6 else _PPPOE
        return at + 8
    while packet.ethertype in _MPLS and _fits(packet, at + 5, end, wire_end):
        at += 4
        if raw[at - 2] & 1:  # the last label, which does not say what follows
            packet.ethertype = IPV4 if raw[at] >> 4 == 4 else IPV6 if raw[at] >> 4 == 6 else _MPLS[0]
            break
    return at


@_layer
def _link(packet: Any, raw: np.ndarray, at: int, end: int, wire_end: int) -> int:
    """Where the link layer's payload starts."""
    link = packet.link
    size = 14 if link == ETHERNET else 16 if link == _COOKED else 20 if link == _COOKED_2 else 4
    if not _fits(packet, at + size, end, wire_end):
        return at
    if link == ETHERNET:
        packet.dst_mac, packet.src_mac = _number(raw, at, 6), _number(raw, at + 6, 6)
        packet.ethertype = _number(raw, at + 12, 2)
    elif link == _COOKED:
        packet.src_mac = _number(raw, at + 6, 6) if _number(raw, at + 4, 2) == 6 else ABSENT
        packet.ethertype = _number(raw, at + 14, 2)
    elif link == _COOKED_2:
        packet.src_mac = _number(raw, at + 12, 6) if raw[at + 11] == 6 else ABSENT
        packet.ethertype = _number(raw, at, 2)
    elif link in _LOOPBACK:
        family = np.int64(raw[at] | raw[at + 3])  # in the byte order of the machine that captured it
        packet.ethertype = IPV4 if family == 2 else IPV6 if family in _IPV6_FAMILIES else ABSENT
    else:
        packet.ethertype = IPV6 if raw[at] >> 4 == 6 else IPV4
        return at
    return _unwrapped(packet, raw, at + size, end, wire_end)


@njit(cache=True, nogil=True)
def decode(fields: np.ndarray, raw: np.ndarray) -> None:
    """Fills in the header fields of packets whose place, lengths and link type are known."""
    for packet in fields:
        end, wire_end = packet.offset + packet.captured, packet.offset + max(packet.length, packet.captured)
        at = _link(packet, raw, packet.offset, end, wire_end)
        if packet.ethertype == IPV4:
            _ipv4(packet, raw, at, end, wire_end)
        elif packet.ethertype == IPV6:
            _ipv6(packet, raw, at, end, wire_end)
        elif packet.ethertype == ARP:
            _arp(packet, raw, at, end, wire_end)
