"""Which ARP packets claim an address that is another device's."""

from dataclasses import dataclass

import numpy as np

from rulegen.packets.batch import ABSENT
from rulegen.packets.keys import among, mixed, varied
from rulegen.packets.traffic import Traffic

ARP_REQUEST = 1
_SLOWEST_ANSWER = 2.0  # seconds
_INSISTENT = 2  # unasked answers. A single one may be to a request that the capture missed
_CONTESTED = 3  # times that an address is taken back. A failover and its return are two
_RELAYED_ADDRESSES = 5
_MOST_FOLLOWED = 8  # claims whose effect on their victim is looked for


@dataclass(frozen=True, eq=False)
class Claims:
    """Each array has a value for each packet."""

    senders: np.ndarray  # MAC addresses
    owners: np.ndarray  # the MAC that had the address which the packet claims; ABSENT unless it is another's
    forced: np.ndarray  # such a claim, pressed on one host or against an owner who goes on. A failover is neither
    diverted: np.ndarray  # a victim's first packet to go to the claimant


def claims_in(traffic: Traffic) -> Claims:
    packets = traffic.packets
    is_arp = packets.arp_op != ABSENT
    macs = np.where(is_arp, packets.arp_src_mac, packets.src_mac)
    claim = np.unique(mixed(traffic.src, macs), return_inverse=True)[1]
    announced = _unasked_answers(traffic)
    unasked = announced & ~traffic.to_group & (traffic.src != traffic.dst)
    by_address = claim[is_arp][np.argsort(traffic.src[is_arp], kind="stable")]
    turns = np.bincount(by_address[np.diff(by_address, prepend=-1) != 0], minlength=len(claim))[claim]
    pressed = np.bincount(claim, unasked | (announced & (turns >= _CONTESTED)))[claim]
    pressed[pressed < _INSISTENT] = 0
    # The owner is who was seen first, unless that one insists more: the attack may be older than these packets.
    order = np.argsort(pressed, kind="stable")
    hosts, first = np.unique(traffic.src[order], return_index=True)
    owning = order[first][hosts.searchsorted(traffic.src)]
    owners = np.where(is_arp & (macs[owning] != macs), macs[owning], ABSENT)
    # Where both sides of a router are captured, its MAC comes with addresses that are not its own.
    relayed = varied(np.bincount(claim, is_arp)[claim] == 0, macs, traffic.src, _RELAYED_ADDRESSES)
    forced, diverted = (owners != ABSENT) & (pressed > 0) & ~relayed[owning], np.zeros(len(traffic), bool)
    # A gateway's own address may never show. Then it is the victim's packets that tell, by changing their way.
    rows = np.flatnonzero(unasked & ~forced & (packets.dst_mac != ABSENT))
    firsts = np.unique(mixed(claim[rows], packets.dst_mac[rows]), return_index=True)[1]
    for row in np.sort(rows[firsts])[-_MOST_FOLLOWED:]:
        by_victim = np.flatnonzero(~is_arp & (packets.src_mac == packets.dst_mac[row]))
        after = by_victim[packets.dst_mac[by_victim] == macs[row]]
        before = by_victim[(by_victim < row) & among(traffic.dst[by_victim], traffic.dst[after])]
        if len(before) and after[0] > row:
            own = is_arp & (claim == claim[row])
            owners[own], forced[own], diverted[after[0]] = packets.dst_mac[before[-1]], True, True
    return Claims(np.where(packets.src_mac == ABSENT, macs, packets.src_mac), owners, forced, diverted)


def _unasked_answers(traffic: Traffic) -> np.ndarray:
    """ARP answers for which nobody had just asked."""
    rows = np.flatnonzero(traffic.packets.arp_op != ABSENT)
    arp = traffic[rows]
    asks = arp.packets.arp_op == ARP_REQUEST
    topics = np.where(asks, mixed(arp.dst, arp.src), mixed(arp.src, arp.dst))
    order = np.argsort(topics, kind="stable")
    asked = np.empty_like(order)
    asked[order] = order[np.maximum.accumulate(np.where(asks[order], np.arange(len(order)), 0))]
    was_asked = asks[asked] & (topics[asked] == topics) & (arp.clock - arp.clock[asked] <= _SLOWEST_ANSWER)
    unasked = np.zeros(len(traffic), bool)
    unasked[rows] = ~asks & ~was_asked
    return unasked
