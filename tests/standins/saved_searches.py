"""Splunk's saved searches, macros and scheduler, added to its stand-in."""

import json
import re
import shlex
from urllib.parse import urlsplit

from tests import spl_evaluator
from tests.standins.server import Reply
from tests.standins.splunk import message

APP = r"/servicesNS/nobody/(?P<app>[^/]+)"
SEARCHES, MACROS, PARSER = r".*/saved/searches.*", r".*/admin/macros.*", r".*/search/v2/parser"
ENTERPRISE_SECURITY = "SplunkEnterpriseSecuritySuite"
BOOLEANS = {"disabled", "is_scheduled", "realtime_schedule", "alert.suppress", "alert.track", "alert.digest_mode"}
ARGUMENTS = {"search", "description", "cron_schedule", "actions", "alert_type", "alert_comparator", "alert_threshold"}
DEFAULTS = {"disabled": "0", "actions": "", "alert.suppress.fields": "", "action.email.to": "", "max_concurrent": "1"}
MOST_ENTRIES = 3  # a server may give fewer than were asked for


class SavedSearches:
    def __init__(self, server, enterprise_security="8.1.0"):
        self.server, self.searches, self.macros, self.throttled = server, {}, {}, {}
        self.apps = {"search": "10.2.3"} | ({ENTERPRISE_SECURITY: enterprise_security} if enterprise_security else {})
        server.route("GET", r"/services/apps/local/(?P<app>[^/]+)", self._app)
        self.commands = {}  # the custom ones: name -> function(arguments, rows)
        server.route("GET", APP + "/data/commands/(?P<name>[^/]+)", self._command)
        self.accelerated = set()  # data models
        server.route("GET", APP + "/datamodel/model/(?P<name>[^/]+)", self._data_model)
        server.route("POST", APP + "/search/v2/parser", self._parse)
        for path, store in (("/saved/searches", self.searches), ("/admin/macros", self.macros)):
            server.route(
                "GET|POST|DELETE",
                APP + path + r"(?:/(?P<name>[^/]+))?",
                lambda request, app, name, store=store: self._serve(store, request, app, name),
            )

    def expanded(self, app, search):
        return re.sub(r"`([^`]*)`", lambda call: self.macros[app, call[1]]["definition"], search)

    def run(self, now):
        """What the enabled searches that are due in this minute alert on, as (name, row)."""
        return [
            (name, row)
            for (app, name), settings in self.searches.items()
            if settings["disabled"] == "0" and settings["is_scheduled"] == "1" and is_due(settings, now)
            for row in self._results(app, settings, now)
            if not self._is_throttled(name, settings, row, now)
        ]

    def _results(self, app, settings, now):
        def bounds(*keys):
            return [relative_time(settings[key], now) for key in keys] if settings.get(keys[0]) else [0, now]

        first, last = bounds("dispatch.earliest_time", "dispatch.latest_time")
        first_indexed, last_indexed = bounds("dispatch.index_earliest", "dispatch.index_latest")
        events = [
            event
            for event in self.server.events
            if first <= event["_time"] < last
            and first_indexed <= float(event.get("_indextime", event["_time"])) < last_indexed
        ]
        search, finish = self._split(self.expanded(app, settings["search"]))
        rows = spl_evaluator.results(search, events, (float(first), float(last)))
        return rows and finish(rows)

    def _split(self, search):
        """The search up to a custom command, and what that and the rest do to the rows."""
        for name, command in self.commands.items():
            if found := re.fullmatch(rf"(.*) \| {name} ([^|]*)(.*)", search):
                start, words, rest = found.groups()
                return start, lambda rows: _further(rest, command(shlex.split(words), rows))  # noqa: B023
        return search, list

    def _command(self, request, app, name):
        if name not in self.commands:
            return message(404, f"Could not find object id={name}")
        return {"entry": [{"name": name, "content": {"disabled": False}}]}

    def _is_throttled(self, name, settings, row, now):
        if settings["alert.suppress"] != "1":
            return False
        key = (name, *(row[field] for field in settings["alert.suppress.fields"].split(",")))
        if self.throttled.get(key, 0) > now:
            return True
        self.throttled[key] = now + int(settings["alert.suppress.period"].removesuffix("s"))
        return False

    def _app(self, request, app):
        if app not in self.apps:
            return message(404, f"Could not find object id={app}")
        return {"entry": [{"name": app, "content": {"version": self.apps[app], "disabled": False}}]}

    def _parse(self, request, app):
        query = request.form["q"]
        assert query.startswith(("search ", "|")), "a query starts with `search` or a pipe"
        try:
            spl_evaluator.results(self._split(self.expanded(app, query))[0].removeprefix("search "), [])
        except (AssertionError, LookupError) as error:
            return message(400, f"Error in 'SearchParser': {error!r}", "FATAL")
        return {"commands": []}

    def _data_model(self, request, app, name):
        acceleration = json.dumps({"enabled": name in self.accelerated, "earliest_time": "-1mon"})
        return {"entry": [{"name": name, "content": {"acceleration": acceleration}}]}

    def _serve(self, store, request, app, name):
        if app not in self.apps and (app, request.method) != ("-", "GET"):
            return message(404, f"Application does not exist: {app}")
        if name and (app, name) not in store:
            return message(404, f"Could not find object id={name}")
        if request.method == "DELETE":
            del store[app, name]
            return {"entry": []}
        if request.method == "POST":
            return self._write(store, request, app, name)
        word, offset = request.query.get("search", ""), int(request.query.get("offset", 0))
        keys = (
            [(app, name)] if name else [key for key in store if app in ("-", key[0]) and word in f"{key}{store[key]}"]
        )
        return {
            "entry": [_entry(*key, store[key]) for key in keys[offset:][:MOST_ENTRIES]],
            "paging": {"total": len(keys)},
        }

    def _write(self, store, request, app, name):
        assert not urlsplit(request.target).query, "settings go in the form"
        form = {key: value.strip() for key, value in request.form.items() if key != "output_mode"}
        new = None if name else form.pop("name")
        for key in form:
            prefixed = re.fullmatch(r"(dispatch|alert|action)\..+", key)
            if not (key == "definition" if store is self.macros else prefixed or key in ARGUMENTS | BOOLEANS):
                return message(400, f'Argument "{key}" is not supported by this handler.')
        if new and (app, new) in store:
            return message(409, "An object with that name already exists.")
        if new and len(new) > 99:
            return message(400, "The name is too long.")
        # `action.NAME` is accepted and has no effect: only `actions` turns one on.
        kept = {key: value for key, value in form.items() if not re.fullmatch(r"action\.[^.]+", key)}
        store.setdefault((app, name or new), {} if store is self.macros else dict(DEFAULTS)).update(kept)
        return Reply(201 if new else 200, {"entry": [_entry(app, name or new, store[app, name or new])]})


def _further(commands, rows):
    return spl_evaluator.results(f"* {commands}", rows) if commands else rows


def is_due(settings, now):
    """The scheduler is in the searcher's zone."""
    minutes, *others = settings["cron_schedule"].split()
    assert others == ["*"] * 4
    first, last, step = re.fullmatch(r"(\d+)(?:-(\d+)/(\d+))?", minutes).groups()
    return (now + spl_evaluator.UTC_OFFSET) // 60 % 60 in range(int(first), int(last or first) + 1, int(step or 1))


def relative_time(modifier, now):
    assert re.fullmatch(r"([-+]\d+[smh]|@m)+", modifier)
    for number, unit in re.findall(r"([-+]\d+|@)([smh])", modifier):
        now = now - now % 60 if number == "@" else now + int(number) * {"s": 1, "m": 60, "h": 3600}[unit]
    return now


def _entry(app, name, settings):
    content = {key: value == "1" if key in BOOLEANS else value for key, value in settings.items()}
    if "actions" in settings:
        content |= {f"action.{one}": True for one in settings["actions"].split(",") if one}
        content |= {"actions": settings["actions"].replace(",", ", "), "alert.expires": None}
        content["alert.severity"] = int(settings.get("alert.severity", 3))
    return {"name": name, "acl": {"app": app}, "content": content}
