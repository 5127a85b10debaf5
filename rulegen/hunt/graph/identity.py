"""Which process an event means, where it gives no GUID: an id is reused, so it names one process only for a while."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import numpy as np

from rulegen.hunt.graph.clocks import NOTICEABLE_SECONDS
from rulegen.hunt.graph.collector import Log, Mention, drifting
from rulegen.hunt.graph.vocabulary import Action, Kind

SLACK_SECONDS = 5.0  # by which two logs may disagree on when one thing happened
_VOLUME = re.compile(r"^(?:\\device\\harddiskvolume\d+|(?:\\[\\?]\?\\)?[a-z]:)")


class _Sighting(NamedTuple):
    time: float
    stage: int  # orders sightings of one moment
    mention: int
    slot: int  # in the ends of all rows; -1 for a process with a GUID, which is seen once for all its events
    log: int
    until: float
    running: float  # by when it surely ran, as an event's time may have drifted


_STARTS, _ACTS, _ENDS = range(3)


@dataclass
class _Life:
    running: float
    last: float
    end: float = inf
    settled: int | None = None
    start_logs: set[int] = field(default_factory=set)
    sightings: list[_Sighting] = field(default_factory=list)

    def takes(self, sighting: _Sighting) -> bool:
        if sighting.slot < 0 and self.settled is not None:
            return False
        if sighting.stage == _STARTS:  # only as another log's word for the same start
            return sighting.log not in self.start_logs and sighting.time - self.running <= SLACK_SECONDS
        return sighting.time <= max(self.end, self.last) + SLACK_SECONDS


def starts_in(rows: np.ndarray) -> np.ndarray:
    """For the actors and then the targets of the rows: whether the row is that process's start."""
    executes = (rows["action"] == Action.EXECUTE) & (rows["log"] != Log.NODE_LINK)
    return np.concatenate([executes, rows["action"] == Action.START])


def settle(rows: np.ndarray, mentions: list[Mention]) -> None:
    """Make each row's actor and target a settled mention, adding mentions as needed."""
    ends = np.concatenate([rows["actor"], rows["target"]])
    open_slots = np.flatnonzero(~np.array([mention.settled for mention in mentions], bool)[ends])
    if not len(open_slots):
        return
    times, logs = np.tile(np.nan_to_num(rows["time"]), 2), np.tile(rows["log"], 2)
    stages = np.where(starts_in(rows), _STARTS, np.where(np.tile(rows["action"] == Action.STOP, 2), _ENDS, _ACTS))
    first, last = _seen(ends, times, len(mentions))
    surely = times + NOTICEABLE_SECONDS * np.tile(drifting(rows), 2)
    running = _seen(ends, surely, len(mentions))[0]
    timelines: defaultdict[tuple[str, int], list[_Sighting]] = defaultdict(list)
    columns = [column[open_slots] for column in (times, stages, ends, np.arange(len(ends)), logs, times, surely)]
    for sighting in map(_Sighting._make, zip(*(column.tolist() for column in columns), strict=True)):
        timelines[mentions[sighting.mention].host, mentions[sighting.mention].pid].append(sighting)
    without_id = [sighting for key in list(timelines) if key[1] < 0 for sighting in timelines.pop(key)]
    started = set(ends[stages == _STARTS].tolist())
    for number, mention in enumerate(mentions):
        if mention.settled and (mention.host, mention.pid) in timelines and first[number] < inf:
            stage = _STARTS if number in started else _ACTS
            sighting = _Sighting(first[number], stage, number, -1, Log.SYSMON, last[number], running[number])
            timelines[mention.host, mention.pid].append(sighting)
    for timeline in timelines.values():
        for life in _lives(sorted(timeline), mentions):
            ends[[one.slot for one in life.sightings if one.slot >= 0]] = _joined(life, mentions)
    _settle_by_image(without_id, ends, _seen(ends, times, len(mentions))[0], mentions)
    rows["actor"], rows["target"] = np.split(ends, 2)


def _seen(ends: np.ndarray, times: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    first, last = np.full(size, inf), np.full(size, -inf)
    np.minimum.at(first, ends, times)
    np.maximum.at(last, ends, times)
    return first, last


def _lives(timeline: list[_Sighting], mentions: list[Mention]) -> list[_Life]:
    """The processes that held one id on one host, one after another."""
    lives: list[_Life] = []
    by_program: dict[str, _Life] = {}
    by_mention: dict[int, _Life] = {}
    for sighting in timeline:
        program = mentions[sighting.mention].name.lower().replace("/", "\\").rpartition("\\")[2]
        life = (by_program.get(program) or by_program.get("")) if program else (lives[-1] if lives else None)
        if sighting.stage == _STARTS and sighting.mention in by_mention:  # one start gives two edges
            life = by_mention[sighting.mention]
        elif life is None or not life.takes(sighting):
            if lives:
                lives[-1].end = min(lives[-1].end, sighting.time)
            life = _Life(sighting.running, sighting.until)
            lives.append(life)
            by_program.pop("", None)
            by_program[program] = life
        if program and by_program.get("") is life:
            by_program[program] = by_program.pop("")
        if sighting.stage == _STARTS:
            by_mention[sighting.mention] = life
            life.start_logs.add(sighting.log)
        elif sighting.stage == _ENDS:
            life.end = sighting.time
        if sighting.slot < 0:
            life.settled, life.last = sighting.mention, sighting.until
        life.running = min(life.running, sighting.running)
        life.sightings.append(sighting)
    return lives


def _joined(life: _Life, mentions: list[Mention]) -> int:
    best_first = dict.fromkeys(one.mention for one in sorted(life.sightings, key=lambda one: one.stage))
    number = life.settled
    if number is None:
        number = len(mentions)
        mentions.append(replace(mentions[next(iter(best_first))], settled=True))
    for other in best_first:
        mentions[number].learn(mentions[other])
    return number


def _settle_by_image(sightings: list[_Sighting], ends: np.ndarray, first: np.ndarray, mentions: list[Mention]) -> None:
    """Without an id, it is the process of that image which appeared last. A start is always a new process."""

    def place(mention: Mention) -> tuple[str, str]:
        return mention.host, _VOLUME.sub("", mention.name.lower())

    holders: defaultdict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)
    for number, mention in enumerate(mentions if sightings else []):
        if mention.kind == Kind.PROCESS and mention.settled and first[number] < inf:
            holders[place(mention)].append((first[number], number))
    for sighting in sightings:
        if sighting.stage == _STARTS and not mentions[sighting.mention].settled:
            mentions[sighting.mention].settled = True
            holders[place(mentions[sighting.mention])].append((sighting.time, sighting.mention))
    for same_image in holders.values():
        same_image.sort()
    for sighting in sightings:
        same_image = holders[place(mentions[sighting.mention])]
        if same_image and not mentions[sighting.mention].settled:
            ends[sighting.slot] = same_image[max(bisect_right(same_image, (sighting.time, inf)) - 1, 0)][1]
