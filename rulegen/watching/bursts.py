"""Anomalous packets gathered into bursts, each of which is one alert."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rulegen.explain.black_box import LONGEST_HISTORY
from rulegen.packets.batch import PacketBatch
from rulegen.packets.ring import PacketRing
from rulegen.packets.traffic import Traffic, among
from rulegen.watching.baseline import Baseline
from rulegen.watching.patterns import Finding, distinct, find_attacks
from rulegen.watching.story import commonest

QUIET_SECONDS = 60.0  # end a burst, and are how far back a pattern looks
_CONTEXT_PACKETS, _CANDIDATE_PACKETS, _FIRST_PACKETS = 50_000, 20_000, 2_000
_SAVED_PACKETS, _SAVED_BYTES = 5_000, 4_000_000  # of the context
_FEWEST_PACKETS = 3  # of a burst, unless one scores far higher than is asked of them
_CLEARER = 1.25  # a later packet that scores so many times higher is explained instead
_MOST_HOSTS = 1000  # past this, picking out their packets costs more than it saves
_MOST_OPEN, _MOST_NEW_UNNAMED = 32, 3


@dataclass(frozen=True, eq=False)
class Stretch:
    """A few seconds of scored packets."""

    traffic: Traffic
    inputs: np.ndarray
    scores: np.ndarray
    screened: np.ndarray  # packets of an attack that the detector had to be trained on

    def __getitem__(self, rows: slice) -> Stretch:
        return Stretch(self.traffic[rows], self.inputs[rows], self.scores[rows], self.screened[rows])

    @classmethod
    def joined(cls, parts: list[Stretch]) -> Stretch:
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("inputs", "scores", "screened"))
        return cls(Traffic.joined([part.traffic for part in parts]), *columns)


@dataclass(frozen=True, eq=False)
class Trigger:
    """The packet that is explained."""

    inputs: np.ndarray  # its row is the last
    score: float
    candidates: Traffic  # the packets that can have shaped its features
    packets: PacketBatch  # the same, with their bytes


@dataclass(eq=False)
class Burst:
    hosts: list[int]
    threshold: float
    finding: Finding | None
    trigger: Trigger | None  # dropped once the alert is out, like `context`
    sent: Traffic  # the packets that its story is told from
    first: Traffic  # one packet each
    last: Traffic
    context: PacketBatch | None = None
    packets: int = 0
    crowded: bool = False  # it also holds packets of other hosts, as too many bursts were open
    alert_id: str | None = None

    @property
    def deadline(self) -> float:
        return float(self.last.clock[0]) + QUIET_SECONDS


class Bursts:
    def __init__(self, baseline: Baseline, ring: PacketRing) -> None:
        self._baseline, self._ring = baseline, ring
        self.open: list[Burst] = []

    def examine(self, stretch: Stretch) -> None:
        traffic, baseline = stretch.traffic, self._baseline
        left = (stretch.scores > baseline.threshold) | stretch.screened
        strong = stretch.scores > baseline.lone_threshold
        if left.sum() < _FEWEST_PACKETS and not strong.any():
            return
        ends = np.append(traffic.src[left], traffic.dst[left])
        hosts = np.unique(ends) if distinct(ends) <= _MOST_HOSTS else None
        since = traffic.clock[-1] - QUIET_SECONDS
        pairs = traffic.pairs
        for finding in find_attacks(self._ring.latest(traffic.packets.id[-1], since, _CONTEXT_PACKETS, hosts)):
            first, last = finding.both_ways.packets.id[[0, -1]]
            own = left & among(pairs, finding.sent.pairs) & (traffic.packets.id >= first) & (traffic.packets.id <= last)
            # Calls and video are one-way streams too, so that pattern alone says little.
            telling = finding.key not in baseline.usual and (finding.kind != "packet-flood" or stretch.screened.any())
            if (own & strong).any() or (telling and own.sum() >= _FEWEST_PACKETS):
                self._named(finding, stretch, own)
                left &= ~own
        self._unnamed(stretch, left & strong)

    def is_due_alert(self, burst: Burst) -> bool:
        """Every network has its odd packet now and then."""
        if burst.trigger is None:
            return False
        glaring = 2 * self._baseline.lone_threshold - self._baseline.threshold
        return burst.finding is not None or burst.packets >= _FEWEST_PACKETS or burst.trigger.score > glaring

    def close(self, now: float) -> list[Burst]:
        ended = [burst for burst in self.open if burst.deadline <= now]
        self.open = [burst for burst in self.open if burst.deadline > now]
        return ended

    def _named(self, finding: Finding, stretch: Stretch, own: np.ndarray) -> None:
        burst = next((one for one in self.open if one.finding and one.finding.key == finding.key), None)
        if burst is None:
            # Often a burst is anomalous before there is enough of it to name.
            earlier = (one for one in self.open if not one.finding and not one.alert_id)
            lead = next((one for one in earlier if among(one.sent.pairs, finding.sent.pairs).mean() > 0.5), None)
            if lead:
                self.open.remove(lead)
            burst = self._open(stretch, own, finding)
            if lead:
                burst.first, burst.packets = lead.first, burst.packets + lead.packets
        elif not burst.alert_id and len(finding.sent) > 1.1 * len(burst.sent):
            self._describe(burst, finding.sent, finding)
        self._extend(burst, stretch.traffic[own])

    def _unnamed(self, stretch: Stretch, left: np.ndarray) -> None:
        traffic = stretch.traffic
        for burst in sorted(self.open, key=lambda burst: burst.finding is None):
            own = left & traffic.involving(burst.hosts)
            left = left & ~own
            # An attack taints the features of its hosts' ordinary packets, which must not prolong it.
            if own.any() and not burst.finding:
                self._extend(burst, traffic[own])
                row = int(np.flatnonzero(own)[stretch.scores[own].argmax()])
                if burst.trigger and stretch.scores[row] > _CLEARER * abs(burst.trigger.score):
                    burst.trigger = self._trigger(stretch, row)
                if not burst.alert_id and len(burst.sent) < _SAVED_PACKETS:
                    self._describe(burst, Traffic.joined([burst.sent, traffic[own]]), None)
        for turn in range(1, _MOST_NEW_UNNAMED + 1):
            if not left.any():
                break
            ends = np.concatenate([traffic.src[left], traffic.dst[left]])
            own = left & traffic.involving([ends[commonest(ends)[0]]])
            burst = self._open(stretch, own, None)
            if turn == _MOST_NEW_UNNAMED and (own != left).any():
                own, burst.crowded = left, True
            self._extend(burst, traffic[own])
            left = left & ~own

    def _open(self, stretch: Stretch, own: np.ndarray, finding: Finding | None) -> Burst:
        if len(self.open) >= _MOST_OPEN:
            self.open[-1].crowded = True
            return self.open[-1]
        baseline, anomalous = self._baseline, stretch.traffic[own]
        sent = finding.sent if finding else anomalous
        # What the attacker sent says more than the replies.
        by_sender = own & np.isin(stretch.traffic.packets.id, sent.packets.id)
        rows = np.flatnonzero(by_sender if by_sender.any() else own)[:_FIRST_PACKETS]
        trigger = self._trigger(stretch, int(rows[stretch.scores[rows].argmax()]))
        threshold = baseline.threshold if finding else baseline.lone_threshold
        burst = Burst([], threshold, finding, trigger, sent, anomalous[:1], anomalous[:1])
        self._describe(burst, sent, finding)
        self.open.append(burst)
        return burst

    def _trigger(self, stretch: Stretch, row: int) -> Trigger:
        traffic, steps = stretch.traffic, self._baseline.detector.steps or LONGEST_HISTORY
        ends = [traffic.src[row], traffic.dst[row]]
        candidates = self._ring.latest(traffic.packets.id[row], -np.inf, _CANDIDATE_PACKETS, ends)
        candidates = candidates[-_fitting(candidates.packets.captured[::-1], 4 * _SAVED_BYTES) :]
        inputs = stretch.inputs[max(0, row + 1 - steps) : row + 1].copy()
        return Trigger(inputs, float(stretch.scores[row]), candidates, self._ring.fetch(candidates.packets.id))

    def _describe(self, burst: Burst, sent: Traffic, finding: Finding | None) -> None:
        burst.sent, burst.finding = sent, finding
        ends = np.concatenate([sent.src, sent.dst])
        hosts, counts = np.unique(ends, return_counts=True)
        burst.hosts = sorted({*burst.hosts, *hosts[2 * counts >= len(sent)].tolist()})
        shown = (finding.both_ways if finding else sent).packets[:_SAVED_PACKETS]
        context = self._ring.fetch(shown.id[: _fitting(shown.captured, _SAVED_BYTES)])
        if burst.context is None or len(context) >= len(burst.context):
            burst.context = context

    def _extend(self, burst: Burst, anomalous: Traffic) -> None:
        burst.packets += len(anomalous)
        if anomalous.packets.id[-1] > burst.last.packets.id[0]:
            burst.last = anomalous[np.array([-1])]


def _fitting(sizes: np.ndarray, most_bytes: int) -> int:
    return max(1, int(sizes.cumsum().searchsorted(most_bytes, "right")))
