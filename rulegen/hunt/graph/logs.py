"""Sends each record to the reader of its kind of log, and counts those that give no edge."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from sys import intern

import numpy as np

from rulegen.hunt.graph import node_link, security, sysmon
from rulegen.hunt.graph.audit_records import AuditLines, Call, beat_call
from rulegen.hunt.graph.clocks import seconds
from rulegen.hunt.graph.collector import Collector, Log
from rulegen.hunt.graph.fields import Fields, fields_of, number, text
from rulegen.hunt.graph.records import Records
from rulegen.hunt.graph.syscalls import Replay
from rulegen.hunt.graph.windows import Incomplete, WindowsEvent


class LogReader:
    def __init__(self, collector: Collector) -> None:
        self.events = 0
        self._collector = collector
        self._node_link = node_link.NodeLinkReader(collector)
        self._audit_lines = AuditLines(collector.skipped)
        self._calls: list[Call] = []  # they wait, as rotated files and a SIEM's answers come in any order
        self._timed_calls = 0

    def read(self, name: str, records: Records) -> None:
        """Events that name no host are taken to share one with the other files of their folder."""
        collector = self._collector
        collector.source = name
        folder, file = "" if "://" in name else posixpath.dirname(name), collector.texts[name]
        for line, record in records:
            if node_link.recognises(record):
                self.events += self._node_link.read(record, name, line)
                continue
            fields = fields_of(record)
            host, begun = collector.host(text(fields.get("host", folder))), 1
            if "syscall" in fields:
                self._keep([beat_call(fields, host, file, line)])
            elif number(fields.get("code")) < 0 and "audit(" in (message := text(fields.get("message"))):
                begun = self._audit_lines.add(message, host, file, line)
                self._keep(self._audit_lines.finished())
            else:
                self._windows(fields, host, file, line)
            self.events += begun
        self._keep(self._audit_lines.end_of_file())
        self._time_calls()
        collector.flush()

    def replay_calls(self) -> None:
        self._keep(self._audit_lines.end_of_logs())
        self._time_calls()
        by_host: defaultdict[str, list[Call]] = defaultdict(list)
        for call in self._calls:
            by_host[self._collector.host(call.host)].append(call)
        self._calls = []
        for host, calls in by_host.items():
            replay, previous = Replay(self._collector, host), None
            for call in sorted(calls, key=lambda call: (call.time, call.serial)):
                if call.serial >= 0 and (call.time, call.serial, call.pid) == previous:
                    self._collector.skipped["system calls that were read twice"] += 1
                else:
                    replay.play(call)
                previous = (call.time, call.serial, call.pid)

    def _keep(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if not call.name:
                self._collector.skipped["audit events other than system calls"] += 1
            elif call.time is None:
                self._collector.skipped["system calls without a time"] += 1
            else:
                call.name, call.image, call.user, call.folder = map(
                    intern, (call.name, call.image, call.user, call.folder)
                )
                self._calls.append(call)

    def _time_calls(self) -> None:
        fresh, self._timed_calls = self._calls[self._timed_calls :], len(self._calls)
        times = seconds([call.time for call in fresh], "@timestamp", self._collector.source, self._collector.options)
        for call, time in zip(fresh, np.nan_to_num(times).tolist(), strict=True):
            call.time = time

    def _windows(self, fields: Fields, host: str, file: int, line: int) -> None:
        collector, code = self._collector, number(fields.get("code"))
        if sysmon.recognises(code, fields):
            log, name, reader = Log.SYSMON, f"Sysmon {code}", sysmon.READERS.get(code)
        elif code in security.READERS:
            log, name, reader = Log.SECURITY, f"Security {code}", security.READERS[code]
        else:
            known = "other Windows events" if "channel" in fields and code >= 0 else None
            other = "audit events other than system calls" if "result" in fields else "events of no known log"
            collector.skipped[known or other] += 1
            return
        if reader is None:
            collector.skipped[f"{name} events, which hold no edge"] += 1
            return
        record, times = number(fields.get("record")), (fields.get("utc"), fields.get("logged"))
        try:
            reader(WindowsEvent(collector, fields, host, (log, collector.texts[name], record, file, line, *times)))
        except Incomplete as missing:
            collector.skipped[f"{name} events without their {str(missing).replace('_', ' ')}"] += 1
        except security.NoEdge as reason:
            collector.skipped[f"{name} events {reason}"] += 1
