"""A burst as an alert: its evidence, the features behind its score, and its story."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from rulegen.core.features import Feature
from rulegen.core.schemas import FieldInfo
from rulegen.core.table import Table
from rulegen.explain.engine import Explainer
from rulegen.explain.explanation import GroupEvidence
from rulegen.explain.feature_evidence import FeatureReader
from rulegen.explain.groups import Groups
from rulegen.explain.narrator import TOP_GROUPS
from rulegen.explain.parts import parts_of
from rulegen.explain.sentence import POOR_FIT, reasons
from rulegen.packets.detector_inputs import INPUT_NAMES
from rulegen.packets.forensics import TOLERANCE, shortest_packet_window
from rulegen.packets.traffic import Traffic
from rulegen.report.watch_document import Evidence, PacketAlert, Story
from rulegen.watching.baseline import Baseline
from rulegen.watching.bursts import Burst
from rulegen.watching.evidence_folder import EvidenceFolder
from rulegen.watching.story import duration_text, tell

FEATURES = tuple(Feature(name, "number") for name in INPUT_NAMES)
_TOP_FEATURES = 8
_SAMPLED = 1.2  # a burst that is so many times the packets of its story is said to be larger


def input_groups() -> Groups:
    """They overlap: each input is in one group for who it is about, one for what it measures, and one for its pace."""
    groups: Groups = {}
    for name in INPUT_NAMES:
        parts = parts_of(FieldInfo((name,), words=name))
        for group in (parts.who, parts.what, parts.pace):
            groups.setdefault(str(group), []).append(name)
    return groups


class AlertMaker:
    def __init__(self, baseline: Baseline, key: bytes, folder: EvidenceFolder | None) -> None:
        self._baseline, self._key, self._folder = baseline, key, folder

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._baseline.detector, FEATURES, self._baseline.reference, input_groups(), self._key)

    @cached_property
    def _reader(self) -> FeatureReader:
        return FeatureReader(FEATURES, self._baseline.reference.astype(float), None, ())

    def make(self, burst: Burst, ongoing: bool) -> PacketAlert:
        baseline, trigger = self._baseline, burst.trigger
        assert trigger is not None and burst.context is not None
        window = shortest_packet_window(trigger.candidates, baseline.detector, burst.threshold, baseline.reference)
        packets = trigger.packets[-window.length :]
        story, cautions = _story(burst), []
        alert = PacketAlert(
            id="",
            summary=_summary(story),
            story=story,
            score=trigger.score,
            threshold=burst.threshold,
            fidelity=None,
            features=(),
            groups=(),
            evidence=Evidence(
                len(packets), int(packets.id[0]), int(packets.id[-1]), window.score, window.tree_fidelity
            ),
            cautions=(),
            ongoing=ongoing,
            **extent(burst),
        )
        if trigger.score > burst.threshold:
            alert = self._explained(alert, trigger.inputs.astype(float))
        else:
            cautions.append("The detector does not flag this. It was found by its pattern, which context.pcapng shows.")
        if alert.fidelity is not None and alert.fidelity < POOR_FIT:
            cautions.append("The weights fit the detector poorly here. Rely on the packets.")
        if window.score < trigger.score - 4 * TOLERANCE * abs(trigger.score):
            cautions.append("The score also rests on earlier packets, which are not in the evidence.")
        if burst.crowded:
            cautions.append("Other hosts were anomalous at the same time, too many for an alert each.")
        alert = replace(alert, cautions=tuple(cautions))
        digest = hashlib.sha256(repr((alert.summary, extent(burst), f"{alert.score:.4g}")).encode())
        for batch in (packets, burst.context):
            for part in (batch.id, batch.time_ns, batch.take(slice(None)).raw):
                digest.update(b"" if part is None else part.tobytes())
        alert = replace(alert, id=f"{_moment(burst.first):%Y%m%dT%H%M%SZ}-{digest.hexdigest()[:12]}")
        return self._folder.save(alert, packets, burst.context) if self._folder else alert

    def _explained(self, alert: PacketAlert, inputs: np.ndarray) -> PacketAlert:
        (found,) = self._explainer.explain(inputs[-1:], earlier=[inputs[:-1]])
        features = self._reader.top(found.weights, _TOP_FEATURES, inputs[-1], Table(1, {}), 0)
        groups = tuple(GroupEvidence(*group) for group in list(found.group_weights.items())[:TOP_GROUPS])
        adds_to_story = not alert.story.behaviour and found.fidelity >= POOR_FIT
        why = f" It scores {alert.score:.2f}{reasons(features)}." if adds_to_story else ""
        return replace(alert, summary=alert.summary + why, fidelity=found.fidelity, features=features, groups=groups)


def extent(burst: Burst) -> dict[str, Any]:
    """The fields of an alert that change for as long as its burst goes on."""
    return {
        "time": _moment(burst.first).isoformat(timespec="microseconds"),
        "end": _moment(burst.last).isoformat(timespec="microseconds"),
        "packets": burst.packets,
        "first_frame": int(burst.first.packets.id[0]),
        "last_frame": int(burst.last.packets.id[0]),
    }


def _moment(packet: Traffic) -> datetime:
    return datetime.fromtimestamp(float(packet.packets.time[0]), UTC)


def _story(burst: Burst) -> Story:
    story = tell(burst.sent, burst.finding)
    if burst.packets <= 10 + _SAMPLED * len(burst.finding.both_ways if burst.finding else burst.sent):
        return story
    whole = f"{burst.packets:,} anomalous packets in {duration_text(burst.last.clock[0] - burst.first.clock[0])}"
    return replace(story, what=f"{story.what} (counted in part of a burst of {whole})")


def _summary(story: Story) -> str:
    return f"{story.title}: {story.what}. Sent by {story.who}. Pace: {story.how_fast}."
