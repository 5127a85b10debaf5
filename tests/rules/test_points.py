"""Packs of points: loading, and the sum in the matcher, both query languages and every command, against brute force."""

import random
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
import yaml

from rulegen.core.conditions import Exists, Not, OneOf, Or, Sum
from rulegen.core.errors import BadInput, Unsupported
from rulegen.core.model import ModelMetadata
from rulegen.explain.evidence import RuleReader, count_evidence
from rulegen.explain.phrases import rule_lines
from rulegen.explaining.explain import explain
from rulegen.report import backtest_html
from rulegen.report.backtest_text import backtest_text
from rulegen.report.explain_text import explanation_text
from rulegen.rules.backtest import backtest
from rulegen.rules.compile import compile_rules
from rulegen.rules.compile.scope import folded
from rulegen.rules.match.examples import check_examples
from rulegen.rules.match.matcher import rule_hits
from rulegen.rules.pack.measured_logic import measured_logic, was_measured
from rulegen.rules.pack.pack import Pack
from rulegen.rules.pack.update import write_pack
from rulegen.rules.sigma.load import load_rules, parse_rules
from rulegen.rules.sigma.points import points_text
from rulegen.rules.sigma.stored import stored_rule
from rulegen.upkeep.checks.check import check
from rulegen.upkeep.tuning.tune import tune
from tests.rules.test_bursts import START, in_esql, in_spl
from tests.sigma_examples import table

FORMATS = Path(__file__).parents[1] / "fixtures" / "formats"
SPAN = 600
HEADER = {"title": "Attack by points", "id": "7d1f0a52-5b0e-4c43-9d55-0c1f6f3a8e21", "level": "high"}
# Each signal's detection, and the same test by hand.
SIGNALS = {
    "ssh": ({"s": {"port": 22}, "condition": "s"}, lambda one: one["port"] == 22),
    "short": ({"s": {"took|lt": 3}, "condition": "s"}, lambda one: one["took"] is not None and one["took"] < 3),
    "failed": ({"s": {"state": ["S0", "REJ"]}, "condition": "s"}, lambda one: one["state"] in ("S0", "rej")),
    "known": ({"s": {"app": "backup"}, "condition": "s"}, lambda one: one["app"] == "backup"),
    "strange": ({"s": {"app": ["web", "backup"]}, "condition": "not s"}, lambda one: one["app"] in (None, "x")),
}
IN_EVENT = {"ssh": 5, "short": 3, "failed": 6, "known": -4, "strange": 2}
IN_WINDOW = {"ssh": 5, "short": 3, "failed": 6, "known": 0, "strange": 2}


def signal(name, /, **more):
    document = {"title": name.title(), "name": name, "logsource": {"category": "application"}}
    return yaml.safe_dump({**document, "detection": SIGNALS[name][0], **more})


def files_of(points=IN_EVENT, threshold=8, **window):
    signals = {f"signals/{name}.yml": signal(name) for name in points}
    return {**signals, "points.yml": points_text(HEADER, points, threshold, **window)}


def written(folder, files):
    notes = write_pack(Pack.open(folder), manifest={}, source_names={}, files=files)
    return folder, notes


def pack_of(folder, *sum_of, **window):
    return written(folder / "pack", files_of(*sum_of, **window))[0]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def add_filter(pack, rule, selection):
    (pack / "filters").mkdir(exist_ok=True)
    section = {"rules": [rule], "selection": selection, "condition": "not selection"}
    document = {"title": "Except", "logsource": {"category": "application"}, "filter": section}
    (pack / "filters" / "except.yml").write_text(yaml.safe_dump(document))


def random_events(count=240):
    pick = random.Random(1).choice
    values = {"port": [22, 80, 443, None], "took": [1, 3, 9, None], "state": ["S0", "rej", "SF", "SF", "SF", None]}
    values |= {"app": ["web", "web", "backup", "x", None], "src": ["a", "b", "c"]}
    return [
        {"n": n, "time": START + 50 * n, **{field: pick(some) for field, some in values.items()}} for n in range(count)
    ]


EVENTS = random_events()
FRAME = pd.DataFrame(EVENTS)
COLUMNS = table(**{name: [one[name] for one in EVENTS] for name in EVENTS[0]})


def total(points, *events):
    return sum(worth for name, worth in points.items() if any(map(SIGNALS[name][1], events)))


def hit_rows(rules):
    return rule_hits(rules, COLUMNS)[0].nonzero()[0].tolist()


@pytest.mark.parametrize("threshold", [1, 8, 14])
def test_an_event_has_one_sum_everywhere(threshold, tmp_path):
    pack = pack_of(tmp_path, IN_EVENT, threshold)
    add_filter(pack, HEADER["id"], {"src": "c"})
    rules = load_rules(pack)
    sums = {one["n"]: total(IN_EVENT, one) for one in EVENTS if one["src"] != "c"}
    expected = {n: points for n, points in sums.items() if points >= threshold}
    assert 0 < len(expected) < len(sums) and len(rules.rules) == 1
    assert hit_rows(rules) == list(expected)
    for rows in (in_spl(rules, EVENTS), in_esql(rules, EVENTS)):
        assert {int(row["n"]): row["rulegen_points"] for row in rows} == expected


def test_a_sum_is_the_same_among_so_many_rules_that_they_are_screened():
    others = [signal("ssh", name=f"other{number}") for number in range(70)]
    *_, rule = rules = parse_rules([*others, *files_of().values()]).rules
    assert rule.points and len(rules) == 71
    assert rule_hits(rules, COLUMNS)[-1].tolist() == [total(IN_EVENT, one) >= 8 for one in EVENTS]


@pytest.mark.parametrize("fixed", [True, False])
def test_a_window_has_one_sum_everywhere(fixed, tmp_path):
    pack = pack_of(tmp_path, IN_WINDOW, 14, group_by=["src"], seconds=SPAN, fixed=fixed)
    add_filter(pack, HEADER["id"], {"port": 443})
    rules, windows = load_rules(pack), defaultdict(list)
    for one in (one for one in EVENTS if one["port"] != 443):
        for shift in (0,) if fixed else (0, SPAN // 2):
            windows[(one["time"] - shift) // SPAN * SPAN + shift, one["src"]].append(one)
    reached = {key: points for key, events in windows.items() if (points := total(IN_WINDOW, *events)) >= 14}
    expected = {
        (start, src): points
        for (start, src), points in reached.items()
        if start % SPAN == 0 or not {(start - SPAN // 2, src), (start + SPAN // 2, src)} & reached.keys()
    }
    assert 0 < len(expected) < len(windows) and any(start % SPAN for start, _ in expected) != fixed
    labels = {name: f"+{worth} {name.title()}" for name, worth in IN_WINDOW.items() if worth}
    listed = {key: {labels[name] for name in labels if total({name: 1}, *windows[key])} for key in expected}
    for rows in (
        {(row["_time"], row["src"]): row for row in in_spl(rules, EVENTS)},
        {(row["window_start"] / 1000, row["src"]): row for row in in_esql(rules, EVENTS)},
    ):
        assert {key: row["points"] for key, row in rows.items()} == expected
        assert {key: set(row["rulegen_signals"]) for key, row in rows.items()} == listed
    assert backtest(rules, FRAME).rules[0].windows == len(expected)
    counts = [one.rules[0].count for one in explain(rules, FRAME).explanations]
    assert sorted(sum(one.points for one in count.signals) for count in counts) == sorted(expected.values())


@pytest.mark.parametrize("window", [{}, {"group_by": ["src"], "seconds": SPAN}])
def test_lucene_refuses_a_sum_by_name(window):
    with pytest.raises(Unsupported, match=r"'Attack by points'.*Lucene cannot express a sum of points"):
        compile_rules(parse_rules(files_of(IN_WINDOW, **window).values()), "lucene")


def test_signals_on_absent_fields_are_settled_before_a_server_counts():
    present = OneOf("a", (1,))
    whole = Sum((present, Exists("b"), Not(Exists("c"))), (5, 4, 2), 7)
    assert folded(whole, {"a"}) == Sum((present,), (5,), 5)
    assert folded(whole, {"b"}) == Or(())


def test_a_backtest_counts_each_signal(tmp_path):
    labels = ["attack" if one["src"] == "a" else "benign" for one in EVENTS]
    result = backtest(pack_of(tmp_path), FRAME.assign(label=labels), label="label")
    (rule,) = result.as_dict()["rules"]
    assert rule["hits"] == sum(total(IN_EVENT, one) >= 8 for one in EVENTS) and rule["threshold"] == 8
    for one in rule["signals"]:
        hit = [event["src"] == "a" for event in EVENTS if SIGNALS[one["name"]][1](event)]
        assert (one["points"], one["hits"], one["tp"]) == (IN_EVENT[one["name"]], len(hit), sum(hit))
    assert len(rule["signals"]) == len(SIGNALS)
    assert all("Known" in view and "-4" in view for view in (backtest_text(result), backtest_html.render(result)))


def test_a_sum_that_the_data_cannot_reach_is_untested(tmp_path):
    pack = pack_of(tmp_path)
    assert backtest(pack, FRAME[["time", "port"]]).rules[0].status == "untested"
    assert backtest(pack, FRAME[["time", "port", "took"]]).rules[0].status == "fired"


def test_the_sum_is_the_explanation(tmp_path):
    pack, event = pack_of(tmp_path), {"port": [22], "took": [9], "state": ["S0"], "app": ["backup"]}
    edit(pack / "points.yml", "threshold: 8", "threshold: 7")
    text = "7 points, against a threshold of 7 (+6 for 'Failed', +5 for 'Ssh', -4 for 'Known')"
    (found,) = explain(pack, pd.DataFrame(event)).explanations
    assert text in found.summary and "Matched -4 known" in explanation_text(found)
    stored = ModelMetadata(rules=(stored_rule(load_rules(pack).rules[0], None),)).to_stored()
    stored["rules"][0]["signals"] = [list(one) for one in stored["rules"][0]["signals"]]
    evidence = RuleReader(ModelMetadata.from_stored(stored).rules[0], table(**event)).evidence(0)
    assert evidence.count.text == text
    assert rule_lines(evidence)[2:] == ["+5 port = 22 (saw 22)", "-4 app = backup (saw backup)"]


def test_a_missing_field_that_raises_the_sum_is_named(tmp_path):
    pack, events = pack_of(tmp_path), FRAME.drop(columns="app")
    (fault,) = [one for one in check(pack, events).findings if one.kind == "field_gone"]
    for message in (fault.message, *backtest(pack, events).warnings):
        assert "app" in message and "gain up to 4 points" in message
    assert "gain" not in backtest(pack, FRAME.drop(columns="took")).warnings[0]


def test_an_alert_that_carries_only_its_sum_names_no_signals():
    rule = stored_rule(parse_rules(files_of(IN_WINDOW, group_by=["src"], seconds=SPAN).values()).rules[0], None)
    assert count_evidence(rule, 9, rule.counting.items, None).count.text == "9 points in 10m, against a threshold of 8"


def test_tune_filters_the_whole_sum_and_check_reads_it(tmp_path):
    pack, events = pack_of(tmp_path), pd.DataFrame(random_events(900)).drop(columns="n")
    events = events.assign(
        host=events.src, verdict=["false positive" if one == "c" else "true positive" for one in events.src]
    )
    measured, before = measured_logic(load_rules(pack).rules), backtest(pack, events, label="verdict").overall
    assert tune(pack, events.drop(columns="src"), trust=["host"]).written
    after = backtest(pack, events, label="verdict").overall
    assert after["tp"] == before["tp"] and after["fp"] < before["fp"] / 2
    assert was_measured(load_rules(pack).rules[0], measured)
    findings = check(pack, events[["time", "port"]]).findings
    assert any(HEADER["id"] in one.rules and "state" in one.message for one in findings)


@pytest.mark.parametrize("window", [{}, {"group_by": ["src"], "seconds": SPAN}])
@pytest.mark.parametrize(
    ("name", "old", "new", "holds"),
    [
        ("points.yml", "ssh: 5", "ssh: 6", False),
        ("points.yml", "ssh: 5\n  short: 3", "ssh: 3\n  short: 5", False),
        ("points.yml", "threshold: 8", "threshold: 9", False),
        ("signals/ssh.yml", "port: 22", "port: 23", False),
        ("points.yml", "ssh: 5\n  short: 3", "short: 3\n  ssh: 5  # reviewed", True),
    ],
)
def test_only_an_edit_of_the_logic_voids_what_was_measured(name, old, new, holds, window, tmp_path):
    pack = pack_of(tmp_path, IN_WINDOW, **window)
    measured = measured_logic(load_rules(pack).rules)
    edit(pack / name, old, new)
    assert was_measured(load_rules(pack).rules[0], measured) == holds


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ssh: 5", "ssh: 2.5", "points of ssh must be a whole number"),
        ("ssh: 5", "ssh: yes", "points of ssh must be a whole number"),
        ("ssh: 5", "shh: 5", "no signal is called shh"),
        ("ssh: 5", "ssh: 5\n  SSH: 1", "same signal"),
        ("ssh: 5", "ssh: 5\n  ssh: 1", "repeats the key"),
        ("ssh: 5", "ssh: [5", "line"),
        ("  strange: 2", "strange: 2", "unknown key `strange`"),
        ("threshold: 8", "threshold: 0", "at least 1"),
        ("threshold: 8", "", "needs a `threshold`"),
        ("threshold: 8", "threshold: 17", "16 at most"),
        ("threshold: 8", "threshold: 8\ntimespan: 1h", "needs both"),
        ("threshold: 8", "threshold: 8\ntimespan: 1h\ngroup-by: src", "known has negative points"),
    ],
)
def test_a_bad_edit_is_named_and_never_skipped(old, new, message, tmp_path):
    pack, _ = written(tmp_path, {**files_of(), "rules/plain.yml": signal("ssh", name="plain")})
    edit(pack / "points.yml", old, new)
    with pytest.raises(BadInput, match=rf"(?s)points\.yml: .*{message}"):
        load_rules(pack, skip_unsupported=True)


def test_signals_of_two_logs_do_not_add_up_within_an_event():
    files = files_of() | {"signals/ssh.yml": signal("ssh", logsource={"category": "dns"})}
    with pytest.raises(BadInput, match="different logsources"):
        parse_rules(files.values())


def test_sums_and_correlations_are_not_nested():
    def counting(name):
        section = {"type": "event_count", "rules": [name], "timespan": "1m", "condition": {"gte": 2}}
        return yaml.safe_dump({"title": "Often", "name": "often", "correlation": section})

    with pytest.raises(Unsupported, match=r"base rule 'Attack by points'.*cannot be nested"):
        parse_rules([*files_of().values(), counting(HEADER["id"])])
    with pytest.raises(Unsupported, match=r"signal 'Often'.*cannot be nested"):
        parse_rules([signal("ssh"), counting("ssh"), points_text(HEADER, {"often": 1}, 1)])


def test_a_signal_never_alerts_alone(tmp_path):
    pack = pack_of(tmp_path)
    for path in (pack / "signals", pack / "signals" / "ssh.yml"):
        with pytest.raises(BadInput, match="does not alert alone"):
            load_rules(path)
    edit(pack / "points.yml", "  short: 3\n", "")
    for path in (pack, pack / "points.yml", tmp_path):
        rules = load_rules(path)
        assert [rule.id for rule in rules.rules] == [HEADER["id"]] and "'Short'" in rules.warnings[0]
    edit(pack / "points.yml", "level: high", "status: deprecated")
    with pytest.raises(BadInput, match="Found no rule"):
        load_rules(pack)
    (pack / "points.yml").unlink()
    with pytest.raises(BadInput, match=r"no points\.yml"):
        load_rules(pack)


def test_a_filter_on_a_signal_takes_only_its_points(tmp_path):
    pack = pack_of(tmp_path)
    add_filter(pack, "ssh", {"src": "c"})
    expected = [one["n"] for one in EVENTS if total(IN_EVENT | {"ssh": 5 * (one["src"] != "c")}, one) >= 8]
    assert hit_rows(load_rules(pack)) == expected


def test_the_examples_of_signals_are_run():
    files = files_of() | {"signals/ssh.yml": signal("ssh", rulegen={"examples": {"must_hit": [{"port": 23}]}})}
    (result,) = check_examples(parse_rules(files.values()))
    assert result.title == "Ssh" and result.failure


def test_writing_again_drops_old_signals_and_keeps_edits_aside(tmp_path):
    pack = pack_of(tmp_path)
    assert Pack.open(pack).manifest["format"] == 3 and not Pack.open(pack).rule_files
    assert list(pack.glob("derived/*.yml"))  # where the first release must find a file before it reads the format
    edit(pack / "points.yml", "ssh: 5", "ssh: 7")
    written(pack, files_of({"ssh": 4, "short": 4}))
    assert Pack.open(pack).points_files == ["points.yml", "signals/short.yml", "signals/ssh.yml"]
    assert "ssh: 7" in (pack / "points.yml.edited").read_text()
    written(pack, {"rules/plain.yml": signal("ssh")})
    assert Pack.open(pack).manifest["format"] == 2 and not Pack.open(pack).points_files
    assert not list(pack.glob("derived/*"))


def test_the_first_stored_pack_of_points_opens():
    flows = pd.read_csv(FORMATS / "flows.csv", na_values="-")
    points = 5 * (flows["id.resp_p"] == 22) + 6 * flows.conn_state.isin(["S0", "REJ"]) - 4 * (flows.service == "ssh")
    assert backtest(FORMATS / "pack-3", FORMATS / "flows.csv").counts.hits == (points >= 5).sum() > 0
