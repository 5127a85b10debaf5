"""Packets in, bursts out. How the stream is cut into batches changes nothing."""

from collections.abc import Iterator

import numpy as np

from rulegen.packets.batch import PacketBatch
from rulegen.packets.detector_inputs import InputExtractor
from rulegen.packets.ring import PacketRing
from rulegen.packets.traffic import SteadyClock, Traffic
from rulegen.report.watch_document import Timeline
from rulegen.watching.baseline import Baseline
from rulegen.watching.bursts import QUIET_SECONDS, Burst, Bursts, Stretch

RING_SECONDS, RING_BYTES = 300.0, 256_000_000
_STRETCH_SECONDS, _STRETCH_PACKETS = 5.0, 25_000
_PIECE_PACKETS, _REPLAYED_PACKETS = 8192, 50_000
_TAINTING_PACKETS = 20  # a smaller burst leaves little behind in the state


class Monitor:
    def __init__(self, baseline: Baseline, timeline: Timeline, screened: np.ndarray) -> None:
        """`screened` has the ids of packets that count as anomalous whatever their score."""
        self._threshold, self._timeline, self._screened = baseline.threshold, timeline, screened
        self._clock, self._ring, self._extractor = SteadyClock(), PacketRing(RING_SECONDS, RING_BYTES), InputExtractor()
        self._black_box = baseline.black_box()
        self.bursts = Bursts(baseline, self._ring)
        self._waiting: list[Stretch] = []  # from the first anomalous packet that is not yet examined
        self._waiting_packets = self._waiting_bytes = 0

    def feed(self, batch: PacketBatch) -> Iterator[Burst]:
        """Yields the bursts that end."""
        clock, start = self._clock.read(batch), 0
        while start < len(batch):
            now = clock[start]
            if now >= self._deadline(now):
                self.examine()
                yield from self._close(now, int(batch.id[start]) - 1)
            stop = min(start + _PIECE_PACKETS, int(clock.searchsorted(self._deadline(now))))
            traffic = self._ring.add(batch[start:stop], clock[start:stop])
            inputs = self._extractor.update(traffic)
            scores = self._black_box.score(inputs)
            self._timeline.add(traffic.clock, scores)
            self._gather(Stretch(traffic, inputs, scores, self._is_screened(traffic)))
            start = stop

    def examine(self) -> None:
        """Looks at the anomalous packets so far, without waiting for more."""
        if self._waiting:
            stretch, self._waiting = Stretch.joined(self._waiting), []
            self._waiting_packets = self._waiting_bytes = 0
            self.bursts.examine(stretch)

    def _deadline(self, now: float) -> float:
        """No burst can end before this."""
        waiting = self._waiting[0].traffic.clock[0] if self._waiting else now
        return min([waiting + QUIET_SECONDS, *(burst.deadline for burst in self.bursts.open)])

    def _is_screened(self, traffic: Traffic) -> np.ndarray:
        ids = traffic.packets.id
        return np.isin(ids, self._screened[slice(*self._screened.searchsorted([ids[0], ids[-1] + 1]))])

    def _gather(self, piece: Stretch) -> None:
        anomalous, clock, start = (piece.scores > self._threshold) | piece.screened, piece.traffic.clock, 0
        while start < len(clock):
            if not self._waiting:
                if not anomalous[start:].any():
                    return
                start += int(anomalous[start:].argmax())
            opened = self._waiting[0].traffic.clock[0] if self._waiting else clock[start]
            room = _STRETCH_PACKETS - self._waiting_packets
            stop = min(start + room, int(clock.searchsorted(opened + _STRETCH_SECONDS)))
            if stop > start:
                self._waiting.append(piece[start:stop])
                self._waiting_packets += stop - start
                self._waiting_bytes += int(piece.traffic.packets.captured[start:stop].sum())
                start = stop
            if stop < len(clock) or self._waiting_bytes > RING_BYTES / 4:
                self.examine()

    def _close(self, now: float, last_id: int) -> list[Burst]:
        ended = self.bursts.close(now)
        if any(burst.packets >= _TAINTING_PACKETS for burst in ended):
            # The slow windows would remember it for many minutes, so the state is rebuilt from the quiet since.
            self._extractor = InputExtractor()
            self._extractor.update(self._ring.latest(last_id, now - QUIET_SECONDS, _REPLAYED_PACKETS))
        return ended
