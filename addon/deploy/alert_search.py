"""The SPL around a rule: analysts' filters, one row for each entity, and the search behind the drill-down."""

import re
from collections.abc import Sequence

from addon.deploy.compiled import digest, is_signal, pack_id
from addon.deploy.inbound import spl_inbound
from addon.deploy.signals import signal_tests
from addon.deploy.splunk_settings import COUNT, ENTITY, KEY, LABEL
from rulegen.core.names import POINTS_FIELD, SIGNALS_FIELD
from rulegen.core.sides import FROM_INTERNET
from rulegen.rules.compile.correlations import COUNT_NAMES
from rulegen.rules.compile.spl import SUMMARISED, SplBackend, WhereBackend
from rulegen.rules.rule import Rule

_SOURCES, _TARGET, _WINDOW = "rulegen_sources", "rulegen_target", "rulegen_window"


class AlertSearch(SplBackend):
    def __init__(
        self, rule: Rule, pack: str, indices: Sequence[str], entity: Sequence[str], other_names: Sequence[str] = ()
    ) -> None:
        """`other_names` are those that an entity of one field may have in an event."""
        super().__init__(indices)
        self.rule, self.entity, self.other_names = rule, entity, other_names
        # A rule's id changes with its logic, so the pack's macro is the one that outlives learning again.
        prefix = f"rulegen_{re.sub(r'[^a-z0-9]', '_', pack)}"
        self.macros = [f"{prefix}_filter", f"{prefix}_{digest([pack, pack_id(rule.id)])}_filter"]
        self.where = WhereBackend()
        self.targets: Sequence[str] = ()  # the server's names, if the internet's hits are grouped by it

    def query(self, rule: Rule) -> str:
        """The filters see whole events, before anything is counted."""
        return " | ".join([super().query(rule), *(f"`{macro}`" for macro in self.macros)])

    def alerts(self, shown: Sequence[str]) -> str:
        by = [ENTITY] if self.targets else self.entity
        groups = " ".join(map(self.escape_and_quote_field, by))
        times = "min(_time) as first_time max(_time) as last_time"
        carried = [self.escape_and_quote_field(name) for name in shown if name not in by]
        # With no gaps in them, the first values are all those of one event.
        filled = [f'fillnull value="-" {" ".join(carried)}'] if carried else []
        firsts = [f"first({name}) as {name}" for name in carried]
        if correlation := self.rule.correlation:
            span = correlation.seconds
            # A shifted window is judged with the fixed one in which it ends, and needs the one before that too.
            start, before = (f"ceil(_time/{span})*{span}", f"+{span}") if correlation.overlaps else ("_time", "")
            start = _WINDOW if is_signal(self.rule.id) else start
            whole = f"where {start}>info_min_time{before} AND {start}+{span}<=info_max_time"
            if is_signal(self.rule.id):  # a row for each window, as each gets the points
                window = f"eval {_WINDOW}=floor(_time/{span})*{span}"
                commands = [self.correlated_events(correlation), window, "addinfo", whole]
                figures, groups = " ".join([f"count as {COUNT} {times}", *firsts]), f"{_WINDOW} {groups}"
                commands += filled
            else:
                commands = [self.correlation_query(correlation), "addinfo", whole]
                figures = f"max({COUNT_NAMES[correlation.kind]}) as {COUNT} {times}"
                if correlation.points:  # those of the window with the highest sum
                    commands += [f'eval {SIGNALS_FIELD}=mvjoin({SIGNALS_FIELD}, "; ")', "sort 0 -points"]
                    figures += f" first({SIGNALS_FIELD}) as {SIGNALS_FIELD}"
        else:
            tests = signal_tests(self.rule, self.where)
            listed = " . ".join(f'if({test}, "; {label}", "")' for test, label in tests)
            commands = [self._events(*[f'{SIGNALS_FIELD}=replace({listed}, "^; ", "")'] * bool(tests)), *filled]
            events = f"sum({SUMMARISED})" if self.model else "count"
            figures = " ".join([f"{events} as {COUNT} {times}", *firsts])
            figures += f" first({SIGNALS_FIELD}) as {SIGNALS_FIELD}" * bool(tests)
            commands += [f"sort 0 -{POINTS_FIELD}"] * (POINTS_FIELD in shown)
            if self.targets:
                figures += f" dc({self.escape_and_quote_field(self.entity[0])}) as {_SOURCES}"
        commands.append(f"stats {figures} by {groups}" if groups else f"stats {figures} | where {COUNT}>0")
        entity = ' . " " . '.join(map(self.where.escape_and_quote_field, self.entity)) or '"all"'
        label = f'substr(replace({ENTITY}, "[^A-Za-z0-9 .:@/_-]", "_"), 1, 100)'
        if self.targets:  # the risk goes to the target itself
            bare = f'replace({ENTITY}, "^{FROM_INTERNET}", "")'
            return " | ".join([*commands, f"eval {KEY}={self._key()}, {LABEL}={label}, {ENTITY}={bare}"])
        return " | ".join([*commands, f"eval {ENTITY}={entity}, {KEY}={self._key()}, {LABEL}={label}"])

    def drilldown(self) -> str:
        """Splunk pastes a token into the search as it is, so the entity is named by its hash."""
        events = self.correlated_events(self.rule.correlation) if self.rule.correlation else self._events()
        return f'{events} | where {self._key()}="${KEY}$"' if self.entity else events

    def _events(self, *first: str) -> str:
        """`stats` would drop the hits that lack their entity. What is assigned `first` reads that as it was logged."""
        assigned = list(first)
        for name in self.entity:
            values = (f"lower({self.where.escape_and_quote_field(one)})" for one in (name, *self.other_names))
            assigned.append(f'{self.where.target(name)}=coalesce({", ".join(values)}, "-")')
        if self.targets:
            client = self.where.escape_and_quote_field(self.entity[0])
            servers = ", ".join(f"lower({self.where.escape_and_quote_field(name)})" for name in self.targets)
            assigned.append(f'{_TARGET}=coalesce({servers}, "-")')
            assigned.append(f'{ENTITY}=if({spl_inbound(client, _TARGET)}, "{FROM_INTERNET}" . {_TARGET}, {client})')
        return self.query(self.rule) + (f" | eval {', '.join(assigned)}" if assigned else "")

    def _key(self) -> str:
        if self.targets:
            return f"sha256({ENTITY})"
        hashes = [f"sha256({self.where.escape_and_quote_field(name)})" for name in self.entity]
        return " . ".join(hashes) or '"all"'
