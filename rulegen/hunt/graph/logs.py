"""Sends each record to the reader of its kind of log, and counts those that give no edge."""

import posixpath

from rulegen.core.errors import BadInput
from rulegen.hunt.graph import node_link, security, sysmon
from rulegen.hunt.graph.collector import Collector, Log
from rulegen.hunt.graph.fields import Fields, fields_of, number, text
from rulegen.hunt.graph.records import Records
from rulegen.hunt.graph.windows import Incomplete, WindowsEvent


class LogReader:
    def __init__(self, collector: Collector) -> None:
        self.events = 0
        self._collector = collector
        self._node_link = node_link.NodeLinkReader(collector)

    def read(self, file: str, records: Records) -> None:
        collector = self._collector
        folder, file_number = posixpath.dirname(file), collector.texts[file]
        for line, record in records:
            if node_link.recognises(record):
                self.events += self._node_link.read(record, file, line)
                continue
            fields = fields_of(record)
            host = collector.host(text(fields.get("host", folder)))
            self.events += 1
            self._windows(fields, host, file_number, line)
        collector.flush()

    def finish(self) -> None:
        pass

    def _windows(self, fields: Fields, host: str, file: int, line: int) -> None:
        collector, code = self._collector, number(fields.get("code"))
        if sysmon.recognises(code, fields):
            log, name, reader = Log.SYSMON, f"Sysmon {code}", sysmon.READERS.get(code)
        elif code in security.READERS:
            log, name, reader = Log.SECURITY, f"Security {code}", security.READERS[code]
        else:
            collector.skipped["other Windows events" if "channel" in fields else "events of no known log"] += 1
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
