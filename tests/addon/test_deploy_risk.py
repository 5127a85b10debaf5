"""Risk-only rules and packs of points, as the schedulers run them, against the backtest and a sum by hand."""

import json
import random
from collections import Counter, defaultdict

import pandas as pd
import pytest
import yaml

from addon.deploy.compile_pack import compile_pack
from addon.deploy.run import deploy
from connectors.scope import FieldFacts
from rulegen.core.errors import BadInput
from rulegen.rules.backtest import backtest
from rulegen.rules.sigma.points import points_text
from tests import esql_evaluator
from tests.addon.sites import rule
from tests.addon.test_deploy_splunk import START, alerts, flow, only
from tests.sigma_examples import sigma
from tests.standins.kibana_runs import Engine
from tests.standins.saved_searches import ENTERPRISE_SECURITY

SPAN, THRESHOLD = 600, 8
SIGNALS = {
    "ssh": ({"dest_port": 22}, lambda one: one["dest_port"] == 22),
    "short": ({"duration|lt": 3}, lambda one: one["duration"] < 3),
    "large": ({"bytes_out|gt": 900}, lambda one: one["bytes_out"] > 900),
    "backup": ({"app": "backup"}, lambda one: one["app"] == "backup"),
}
IN_EVENT, IN_WINDOW = {"ssh": 5, "short": 3, "large": 6, "backup": -4}, {"ssh": 5, "short": 3, "large": 6}
WINDOW = {"group_by": ["src"], "seconds": SPAN}
LIVE = ("--apply", "--enable", "--allow-unverified")


@pytest.fixture
def points_pack(pack):
    def write(points, own=None, schema="cim", **window):
        """`own` has the text of each signal that is not among SIGNALS."""
        folder = pack(format=3, schema=schema)
        (folder / "signals").mkdir()
        for name in points:
            text = (own or {}).get(name) or sigma(SIGNALS[name][0], top={"title": name})
            (folder / "signals" / f"{name}.yml").write_text(text)
        header = {"title": "Attack", "id": "sum", "level": "high"}
        (folder / "points.yml").write_text(points_text(header, points, THRESHOLD, **window))
        return folder

    return write


def traffic(hosts=40, events=110):
    draw = random.Random(0)
    return [
        {
            "_time": START + draw.randrange(3 * SPAN),
            "src": f"10.0.0.{draw.randrange(hosts)}",
            "dest_ip": "10.9.9.9",
            "dest_port": draw.choice([22, 80, 443]),
            "duration": draw.randrange(9),
            "bytes_out": draw.randrange(1300),
            "app": draw.choice(["backup", "web"]),
        }
        for _ in range(events)
    ]


def total(points, events):
    return sum(worth for name, worth in points.items() if any(map(SIGNALS[name][1], events)))


def listed_total(row):
    return sum(int(label.split()[0]) for label in row["rulegen_signals"].split("; "))


def window_sums(events):
    windows = defaultdict(list)
    for one in events:
        windows[one["src"], one["_time"] // SPAN].append(one)
    return Counter({key: total(IN_WINDOW, own) for key, own in windows.items()})


def backtested(folder, events, tmp_path):
    pd.DataFrame(events).to_csv(tmp_path / "events.csv", index=False)
    backtest(folder, tmp_path / "events.csv", hits=tmp_path / "hits.csv")
    hits = pd.read_csv(tmp_path / "hits.csv")
    assert 0 < hits.src.nunique() < len({one["src"] for one in events})
    return hits


def raised(splunk, minutes=55):
    """The findings' rows, and the risk events as Enterprise Security makes them: object, score, threats and row."""
    findings, risk = [], []
    for name, row in (one for minute in range(minutes) for one in splunk.saved.run(START + 60 * minute)):
        settings = splunk.store[ENTERPRISE_SECURITY, name]
        findings += [row] * ("notable" in settings["actions"])
        if "risk" in settings["actions"]:
            target, *threats = json.loads(settings["action.risk.param._risk"])
            seen = {one["threat_object_type"]: row[one["threat_object_field"]] for one in threats}
            risk.append((row[target["risk_object_field"]], row.get("risk_score", target["risk_score"]), seen, row))
    return findings, risk


def test_risk_only_raises_no_finding_and_can_be_undone(splunk, pack):
    splunk.server.add("main", [flow(1, dest_ip="10.9.9.9"), flow(2, "8.8.8.8", dest_ip="10.0.0.7"), flow(3, "alone")])
    folder = pack(rule("a", level="high"))
    splunk.steps(folder, *LIVE)
    before = dict(only(splunk))
    assert splunk.actions(folder, "--apply", "--risk-only") == {"a": "change"}
    findings, risk = raised(splunk, 15)
    assert not findings
    assert only(splunk)["alert.track"] == "0"
    assert {entity: (score, threats["ip_address"]) for entity, score, threats, _ in risk} == {
        "10.0.0.1": (73, "10.9.9.9"),
        "10.0.0.7": (73, "8.8.8.8"),
        "alone": (73, None),
    }
    assert splunk.actions(folder, "--risk-only") == {"a": "unchanged"}
    splunk.steps(folder, "--apply")
    assert only(splunk) == before


def test_risk_only_needs_somewhere_to_put_the_risk(splunk, pack):
    assert splunk.deploy(pack(rule("a")), "--apply", "--risk-only", "--enterprise-security", "none") == 2
    assert "needs Enterprise Security" in splunk.err
    nameless = pack(rule("a", {"colour": "red"}, logsource={"category": "application"}), schema=None)
    assert "--by" in splunk.steps(nameless, "--apply", "--risk-only", code=1)["a"]["reason"]
    assert not splunk.store


def test_risk_only_is_a_building_block_in_kibana(kibana, pack):
    folder = pack(rule("a"))
    kibana.steps(folder, "--apply", "--risk-only")
    (stored,) = kibana.store.values()
    assert stored["building_block_type"] == "default"
    assert "building_block_type" in kibana.steps(folder, "--apply", code=1)["a"]["reason"]
    del stored["building_block_type"]  # in the console
    assert kibana.actions(folder, "--apply") == {"a": "change"}


@pytest.mark.parametrize("options", [(), ("--risk-only",)])
def test_the_sum_within_an_event_is_the_risk_score(splunk, points_pack, tmp_path, options):
    events, folder = [{**one, "_time": START} for one in traffic()], points_pack(IN_EVENT)
    splunk.server.add("main", events)
    assert splunk.actions(folder, *LIVE, *options, "--since", str(START), checks=True) == {"sum": "create"}
    findings, risk = raised(splunk, 15)
    hits = backtested(folder, events, tmp_path)
    highest = {source: max(total(IN_EVENT, [one]) for one in events if one["src"] == source) for source in hits.src}
    assert {entity: score for entity, score, _, _ in risk} == highest
    assert all(listed_total(row) == score for _, score, _, row in risk)
    assert len(findings) == (0 if options else len(highest))
    assert sum(row["rulegen_count"] for *_, row in risk) == len(hits)
    assert len(hits) < sum(total(IN_WINDOW, [one]) >= THRESHOLD for one in events)  # the negative points count
    assert all(threats == {"ip_address": "10.9.9.9"} for _, _, threats, _ in risk)


@pytest.mark.parametrize("fixed", [True, False])
def test_signals_add_risk_once_in_a_window_and_only_their_sum_is_a_finding(splunk, points_pack, tmp_path, fixed):
    events, folder = traffic(), points_pack(IN_WINDOW, **WINDOW, fixed=fixed)
    splunk.server.add("main", events)
    assert len(splunk.steps(folder, *LIVE, "--since", str(START), checks=True)) == 4
    findings, risk = raised(splunk)
    added = Counter()
    for entity, score, threats, row in risk:
        added[entity, row["first_time"] // SPAN] += score
        assert threats == {"ip_address": "10.9.9.9"}
    assert added == window_sums(events)
    assert Counter(row["rulegen_entity"] for row in findings) == Counter(set(backtested(folder, events, tmp_path).src))
    assert all(listed_total(row) == row["rulegen_count"] for row in findings)
    if fixed:
        assert all(row["rulegen_count"] == added[row["src"], row["first_time"] // SPAN] for row in findings)


def test_a_signal_on_the_entity_is_listed_as_it_was_counted(splunk, points_pack):
    own = {"nameless": sigma({"user|exists": False}), "shouted": sigma({"user|re": "^[A-Z]+$"})}
    splunk.server.add("main", [flow(1), flow(2, user="ROOT"), flow(3, user="ann")])
    splunk.steps(points_pack({"ssh": 5, "nameless": 3, "shouted": 4}, own), *LIVE, "--by", "user")
    rows = alerts(splunk, 15)
    assert {row["user"]: (row["rulegen_points"], listed_total(row)) for row in rows} == {"-": (8, 8), "root": (9, 9)}


def test_signals_with_one_awkward_title_are_each_listed(either, points_pack):
    title, events = 'Odd "$src$" | `macro`; \\', [{**one, "@timestamp": one["_time"] * 1000} for one in traffic()]
    own = {name: sigma(SIGNALS[name][0], top={"title": title}) for name in ("ssh", "short")}
    either.steps(points_pack({"ssh": 4, "short": 4}, own, **WINDOW), *LIVE)
    if hasattr(either, "saved"):
        either.server.add("main", events)
        listed = [row["rulegen_signals"].split("; ") for row in raised(either)[0]]
    else:
        (query,) = [one["query"] for one in either.store.values() if "building_block_type" not in one]
        listed = [row["rulegen_signals"] for row in esql_evaluator.results(query, events)]
    assert {tuple(sorted(labels)) for labels in listed} == {("+4 Odd src macro", "+4 Odd src macro #2")}


@pytest.mark.parametrize("options", [(), ("--risk-only",)])
def test_an_events_own_risk_score_does_not_replace_the_rules(splunk, pack, options):
    splunk.server.add("main", [flow(1, risk_score=900)])
    splunk.steps(pack(rule("a", {"risk_score|gt": 500}, level="high")), *LIVE, *options)
    assert [(score, row["orig_risk_score"]) for _, score, _, row in raised(splunk, 15)[1]] == [(73, "900")]


@pytest.mark.parametrize(
    ("group", "aliases", "kind"),
    [
        ("who", {"process": "Computer", "flow": "id.orig_h"}, "system"),
        ("who", {"process": "User", "flow": "login"}, "user"),
        ("host", None, "system"),
        ("dest", None, "system"),
        ("session", None, "other"),
    ],
)
def test_every_signal_adds_to_one_type_of_risk_object(splunk, points_pack, group, aliases, kind):
    own = {
        "process": sigma({"Image": "a"}, top={"logsource": {"category": "process_creation", "product": "windows"}}),
        "flow": sigma({"id.resp_p": 22}, top={"logsource": {"product": "zeek", "service": "conn"}}),
    }
    folder = points_pack({"process": 5, "flow": 3}, own, None, group_by=[group], seconds=SPAN)
    with (folder / "points.yml").open("a") as file:
        file.write(yaml.safe_dump({"aliases": {group: aliases} if aliases else {}}))
    splunk.steps(folder, *LIVE)
    named = {"Computer": "A", "id.orig_h": "a", "User": "a", "login": "A", "host": "a", "dest": "a", "session": "a"}
    events = [{"EventID": 1, "Image": "a"}, {"_path": "conn", "id.resp_p": 22}, {"_path": "dns", "Image": "b"}]
    splunk.server.add("main", [{"_time": START + 1, **named, **one} for one in events])
    findings, risk = raised(splunk, 25)
    assert [(row["rulegen_entity"], row["rulegen_count"]) for row in findings] == [("a", 8)]
    assert sorted(one[:2] for one in risk) == [("a", 3), ("a", 5)]
    targets = [
        one.get("action.risk.param._risk") or one["action.notable.param._entities"] for one in splunk.store.values()
    ]
    assert [json.loads(one)[0]["risk_object_type"] for one in targets] == [kind] * 3


def test_kibana_sums_within_an_event(kibana, points_pack, tmp_path):
    events, folder = traffic(), points_pack(IN_EVENT)
    kibana.steps(folder, "--apply")
    (stored,) = kibana.store.values()
    rows = esql_evaluator.results(stored["query"], events)
    assert sorted(row["_time"] for row in rows) == sorted(backtested(folder, events, tmp_path)["_time"])
    assert all(row["rulegen_points"] == total(IN_EVENT, [row]) for row in rows)
    for row in rows:
        assert row["rulegen_signals"] == [f"{IN_EVENT[name]:+} {name}" for name in SIGNALS if SIGNALS[name][1](row)]
    assert "building_block_type" not in stored


def test_kibana_has_a_building_block_for_each_signal_and_window(kibana, points_pack, tmp_path):
    events, folder = traffic(), points_pack(IN_WINDOW, **WINDOW)
    kibana.steps(folder, "--apply")
    added, shown = Counter(), Counter()
    for stored in kibana.store.values():
        engine = Engine(stored, [{**one, "@timestamp": one["_time"] * 1000} for one in events])
        for run in range(7):
            engine.run((START + run * SPAN) * 1000)
        for start, source, _ in engine.alerts:
            if "building_block_type" in stored:
                added[source, start // 1000 // SPAN] += stored["risk_score"]
            else:
                shown[source] += 1
    assert added == window_sums(events)
    assert shown == Counter(set(backtested(folder, events, tmp_path).src))


def test_a_refused_rule_keeps_its_inbound_half(kibana, pack):
    kibana.steps(pack(rule("a"), rule("b")), *LIVE, "--schema", "ecs")
    actions = kibana.actions(pack(rule("a", {"unheard_of": 1}), rule("b")), "--schema", "ecs", code=1)
    assert actions == {"a": "refused", "b": "unchanged", "b:inbound": "unchanged"}


def test_no_signal_becomes_a_plain_alert(splunk, points_pack, tmp_path):
    events, folder = traffic(), points_pack(IN_WINDOW, **WINDOW)
    splunk.server.add("main", events)
    assert splunk.actions(folder, *LIVE, "--enterprise-security", "none") == {"sum": "create"}
    alerted = [row["rulegen_entity"] for row in alerts(splunk, 55)]
    assert sorted(alerted) == sorted(set(backtested(folder, events, tmp_path).src))


@pytest.mark.parametrize("options", [(), ("--risk-only",)])
def test_after_an_edit_the_risk_is_the_new_sum(splunk, points_pack, options):
    events = traffic()
    splunk.server.add("main", events)
    splunk.steps(points_pack({"ssh": 4, "short": 3, "backup": 2}, **WINDOW), *LIVE, *options)
    splunk.steps(points_pack(IN_WINDOW, **WINDOW), "--apply", *options)
    assert "arrive disabled" not in splunk.out
    added = Counter()
    for entity, score, _, row in raised(splunk)[1]:
        added[entity, row["first_time"] // SPAN] += score
    assert added == window_sums(events)


@pytest.mark.parametrize(
    ("before", "on", "enabled"), [(WINDOW, "signal", True), (WINDOW, "sum", False), ({}, "sum", True), ({}, "", False)]
)
def test_a_new_signal_arrives_as_its_sum_adds_risk(either, points_pack, before, on, enabled):
    for id, step in either.steps(points_pack({"ssh": 5, "short": 3}, **before), "--apply").items():
        either.switch(step["name"], on == ("sum" if id == "sum" else "signal"))
    name = either.steps(points_pack(IN_WINDOW, **WINDOW), "--apply")["sum:signal:large"]["name"]
    assert (name in either.enabled()) == enabled


def test_signals_follow_their_sum(either, points_pack):
    folder = points_pack(IN_WINDOW, **WINDOW)
    either.steps(folder, *LIVE)
    fewer = either.actions(points_pack({"ssh": 5, "short": 4}, **WINDOW))
    signals = {"ssh": "unchanged", "short": "change", "large": "disable"}
    assert fewer == {"sum": "change", **{f"sum:signal:{name}": action for name, action in signals.items()}}
    assert either.actions(folder, "--risk-only")["sum"] == "disable"
    (folder / "rules" / "other.yml").write_text(rule("other"))
    (folder / "signals" / "ssh.yml").write_text(sigma({"unheard_of": 1}))
    actions = either.actions(folder, "--schema", "ecs", code=1)
    assert (actions["other"], actions["sum"]) == ("create", "refused") and "disable" not in actions.values()


def test_a_sum_over_a_window_survives_a_missing_field_if_it_can_still_fire(splunk, points_pack):
    splunk.server.add("main", [flow(1, None, duration=1) | {"src": "10.0.0.1"}])
    check = {"checks": True}
    assert splunk.actions(points_pack(IN_WINDOW, **WINDOW), "--since", str(START), **check)["sum"] == "create"
    steps = splunk.steps(points_pack({"ssh": 5, "large": 6}, **WINDOW), "--since", str(START), code=1, **check)
    assert "could never fire" in steps["sum"]["reason"]


def test_a_field_that_one_signal_needs_is_checked_though_another_can_do_without(points_pack):
    own = {
        "process": sigma({"Image": "a"}, top={"logsource": {"category": "process_creation", "product": "windows"}}),
        "code": sigma({"NewProcessName": "b"}),
    }
    folder = points_pack({"process": 8, "code": 3}, own, None, group_by=["Computer"], seconds=SPAN)
    mapped = {"@timestamp": ("date",), "Image": ("keyword",), "Computer": ("keyword",)}

    def inspect(names):
        return {name: FieldFacts(name, 9, 9 * (name in mapped), types=mapped.get(name, ())) for name in names}

    (refusal,) = compile_pack(folder, "elastic", "main", inspect=inspect)["refused"]
    assert "NewProcessName is not mapped" in refusal["reason"]
    warnings = compile_pack(folder, "elastic", "main")["warnings"]
    assert any("ES|QL fails" in one and "Channel" in one for one in warnings)


def test_a_filter_on_a_signal_expires_in_the_siem(splunk, points_pack):
    folder, later = points_pack(IN_EVENT), 4_200_000_000
    (folder / "signals" / "ssh.yml").write_text(sigma({"dest_port": 22}, top={"name": "ssh"}))
    body = {"rules": ["ssh"], "selection": {"src": "10.0.0.1"}, "condition": "not selection"}
    about = {"title": "Known", "logsource": yaml.safe_load(sigma({"a": 1}))["logsource"]}
    (folder / "filters").mkdir()
    (folder / "filters" / "known.yml").write_text(yaml.safe_dump({**about, "filter": body, "expires": "2099-01-01"}))
    splunk.steps(folder, *LIVE)
    splunk.server.add(
        "main", [{"_time": at, "src": "10.0.0.1", "dest_port": 22, "duration": 1} for at in (START, later)]
    )
    assert not alerts(splunk, 15)
    assert [row["risk_score"] for minute in range(15) for _, row in splunk.saved.run(later + 60 * minute)] == [8]


def test_files_hold_the_same_rules(points_pack, tmp_path):
    folder, conf, lines = points_pack(IN_WINDOW, **WINDOW), tmp_path / "savedsearches.conf", tmp_path / "rules.ndjson"
    for risk_only in (False, True):
        for out in (conf, lines):
            deploy(folder, out=out, index="main", risk_only=risk_only)
        text, rules = conf.read_text(), list(map(json.loads, lines.read_text().splitlines()))
        assert (text.count("action.risk = 1"), text.count("action.notable = 1")) == (3, not risk_only)
        assert [one["risk_score"] for one in rules if "building_block_type" not in one] == [73] * (not risk_only)
    (folder / "signals" / "ssh.yml").write_text(sigma({"unheard_of": 1}))
    with pytest.raises(BadInput, match="would lose Attack"):
        deploy(folder, out=conf, index="main", schema="ecs")
