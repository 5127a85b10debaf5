"""`learn --points`, on tables whose true points are known."""

import json
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import yaml
from sigma.collection import SigmaCollection

from rulegen.api import backtest, check, learn
from rulegen.core.errors import BadInput
from rulegen.data.simulator import simulate
from rulegen.report import learn_text
from rulegen.rules.sigma.load import parse_rules

QUICK = {"label": "label", "methods": ["search"], "max_fpr": 1, "max_conditions": 8}
SIGNS = list("abcdef")


def votes(seed, signs=SIGNS, rows=2000):
    """An attack shows three of these signs, or four if it is trusted. Plain rules need dozens of conditions."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.integers(0, 10, rows) for name in "abcdefg"})
    table["trust"] = random.choice(["signed", "none", "own", "old", "odd"], rows)
    total = (table[signs] > 6).sum(axis=1) - (table["trust"] == "signed")
    return table.assign(label=np.where(total >= 3, "attack", "benign"))


def errors(confusion):
    return confusion.fp + confusion.fn


def sum_of(pack):
    return yaml.safe_load((pack / "points.yml").read_text())


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    pack = tmp_path_factory.mktemp("points") / "pack"
    return pack, learn(votes(0), points=True, out=pack, **QUICK).report


@pytest.fixture
def pack(learned, tmp_path):
    for file in filter(lambda one: one.is_file(), learned[0].rglob("*")):
        (copy := tmp_path / file.relative_to(learned[0])).parent.mkdir(exist_ok=True)
        copy.write_bytes(file.read_bytes())
    return tmp_path


def test_points_find_a_vote_that_plain_rules_cannot_afford(learned):
    pack, report = learned
    plain = next(one for one in report.methods if one.name == "plain")
    assert errors(report.overall) == 0 and errors(plain.test) > 40
    assert backtest(pack, votes(1), label="label").overall["mcc"] == 1
    stored = json.loads((pack / "report.json").read_text())["rules"]
    assert sum(rule["conditions"] for rule in stored) <= 8
    assert [rule["points"] for rule in stored] == list(sum_of(pack)["points"].values())
    assert f"alerts at {sum_of(pack)['threshold']} points" in learn_text.summary(report, "pack")


def test_margins_count_faking_a_negative_signal(learned):
    report, training = learned[1], votes(0)
    negative = next(rule for rule in report.rules if "trust" in rule.symbols)
    attacks = training[training.label == "attack"]
    hidden = ((attacks[SIGNS] > 6).sum(axis=1) == 3).mean()
    assert negative.points < 0 and negative.margins[0].kind == "faking"
    assert float(re.search(r"[\d.]+", negative.margins[0].sentence)[0]) == pytest.approx(100 * hidden, abs=6)
    assert report.points.hidden_by_faking > hidden - 0.06


def test_negative_signals_that_exclude_each_other_are_not_faked_together(pack):
    """Every attack has six points, so one negative signal hides none, and two would hide all."""
    worth = {}
    for name, selection in {"all": {"a|gt": 4}, "own": {"trust": "own"}, "old": {"trust": "old"}}.items():
        body = {"title": name, "logsource": {"category": "application"}}
        body["detection"] = {"selection": selection, "condition": "selection"}
        (pack / f"signals/{name}.yml").write_text(yaml.safe_dump(body))
        worth[name] = 6 if name == "all" else -2
    (pack / "points.yml").write_text(yaml.safe_dump({**sum_of(pack), "threshold": 3, "points": worth}))
    everything = votes(4).assign(label=lambda table: np.where(table.a > 4, "attack", "benign"))
    report = learn(everything, points=True, out=pack, **QUICK).report
    assert (report.points.threshold, len(report.rules), report.points.hidden_by_faking) == (3, 3, 0)


def test_no_signal_alerts_in_other_sigma_tools(learned):
    files = sorted(learned[0].glob("signals/*"))
    collection = SigmaCollection.load_ruleset(files)
    assert [rule.title.endswith("(never fires)") for rule in collection.get_output_rules()] == [True] * len(files)
    events = votes(1).assign(time=np.arange(2000) + 1_700_000_000)
    assert not backtest(parse_rules(file.read_text() for file in files), events).counts.hits


def test_a_weak_signal_is_named_for_no_attack(learned):
    for rule in learned[1].rules:
        if rule.points > 0 and rule.test.precision < 0.45:
            assert rule.title.startswith("Weak sign - ") and re.match("signals/[a-f]_", rule.file)
    assert any(rule.title.startswith("Weak sign") for rule in learned[1].rules)


def test_check_holds_a_sum_to_its_own_figures(learned):
    assert not [one for one in check(learned[0], votes(1).drop(columns="label")).findings if one.fails]
    stale = votes(1)
    stale.loc[stale.index % 2 == 0, "label"] = "benign"
    assert "precision" in {one.kind for one in check(learned[0], stale).findings}


def test_relearning_changes_nothing_for_noise(pack):
    before = {file: file.read_bytes() for file in [pack / "points.yml", *pack.glob("signals/*")]}
    changes = learn(votes(2), points=True, out=pack, **QUICK).report.changes
    assert {one.action for one in changes.rules} == {"kept"}
    assert {file: file.read_bytes() for file in before} == before


def test_relearning_keeps_ids_and_edits(pack):
    old = sum_of(pack)
    files = {file.stem: file.read_text() for file in pack.glob("signals/*")}
    silenced, staying = (next(name for name in files if f"{field}|gt" in files[name]) for field in "ab")
    (pack / "points.yml").write_text(yaml.safe_dump({**old, "title": "Ours", "points": {**old["points"], silenced: 0}}))
    report = learn(votes(3, list("abcdeg")), points=True, out=pack, **QUICK).report
    new = sum_of(pack)
    assert (new["id"], new["title"], new["points"][silenced]) == (old["id"], "Ours", 0)
    assert new["points"][staying] > 0 and (pack / f"signals/{staying}.yml").read_text() == files[staying]
    assert any(re.search(r"\bg [<>]", one.after.symbols) for one in report.changes.rules if one.action == "added")
    assert not any(" f|" in file.read_text() for file in pack.glob("signals/*"))


def test_relearning_keeps_comments_on_the_points(pack):
    name, file = next(one for one in sum_of(pack)["points"] if one.startswith("a_")), pack / "points.yml"
    file.write_text(re.sub(rf"{name}: \d+", f"{name}: 0  # our scanner", file.read_text(), count=1))
    learn(votes(3, list("abcdeg")), points=True, out=pack, **QUICK)
    assert f"{name}: 0  # our scanner" in file.read_text() and "\n  g_" in file.read_text()
    assert file.read_text().count("# Points add up") == 1


def test_a_signal_that_turns_from_innocent_to_guilty_is_named_anew(pack):
    table = votes(6)
    table["label"] = np.where((table[SIGNS] > 6).sum(axis=1) + (table.trust == "signed") >= 3, "attack", "benign")
    (file,) = pack.glob("signals/trust*")
    assert file.read_text().startswith("title: Benign")
    learn(table, points=True, out=pack, **QUICK)
    assert sum_of(pack)["points"][file.stem] > 0 and not file.read_text().startswith("title: Benign")


def test_the_sum_is_named_for_the_classes_that_it_catches(tmp_path):
    def events(seed, *classes):
        table = votes(seed).assign(label="benign")
        table.loc[::150, "label"] = "ransomware"  # nothing tells it from the rest
        for field, name in zip("ab", classes, strict=False):
            table.loc[table[field] > 8, "label"] = name
        return table

    learn(events(0, "port scan"), points=True, out=tmp_path, **QUICK)
    assert sum_of(tmp_path)["title"] == "Points for port scan"
    assert sum_of(tmp_path)["tags"] == ["attack.discovery", "attack.t1046"]
    learn(events(1, "port scan", "C2"), points=True, out=tmp_path, **QUICK)
    assert "C2" in sum_of(tmp_path)["title"] and "attack.command-and-control" in sum_of(tmp_path)["tags"]


def test_a_noisy_signal_is_blamed_only_for_the_false_hits_that_it_decides(pack):
    table = votes(7)
    table.loc[(table.a > 6) & (table.label == "attack"), "label"] = "benign"
    report = learn(votes(2), test=table, points=True, out=pack, **QUICK).report
    report = replace(report, budget=replace(report.budget, status="exceeded"))
    blamed = re.search(r"signals/(.)_\S+ \w+ (\d+) of the (\d+)", learn_text.changes_markdown(report, report.changes))
    total = (table[SIGNS] > 6).sum(axis=1) - (table.trust == "signed")
    false = table.label == "benign"
    assert blamed.groups() == ("a", str((false & (total == 3)).sum()), str((false & (total >= 3)).sum()))


def test_relearning_raises_the_threshold_where_an_edit_would_break_the_budget(pack):
    old = sum_of(pack)
    loud = max(old["points"], key=old["points"].get)
    (pack / "points.yml").write_text(yaml.safe_dump({**old, "points": {**old["points"], loud: old["threshold"]}}))
    assert backtest(pack, votes(1), label="label").overall["fpr"] > 0.1
    report = learn(votes(5), points=True, out=pack, **{**QUICK, "max_fpr": 0.02}).report
    assert report.overall.fpr < 0.04 and report.overall.recall > 0.2
    assert any("To keep the budget" in note for note in report.changes.notes)


@pytest.mark.parametrize("option", ["focus", "incidents", "detector", "max_alerts_per_day", "weight", "derive"])
def test_other_options_go_with_points(option, tmp_path):
    def events(seed):
        table = votes(seed, list("abc"), 600).assign(host=[f"h{at}" for at in range(600)], many=2)
        table = table.assign(time=1_700_000_000 + 600 * np.arange(600), zone=["in", "in", "out"] * 200)
        return table.assign(label=np.where((table.a > 6) & (table.b > 4), "attack", "benign"))

    train, later = events(0), events(1)
    attacks = train[train.label == "attack"]
    incidents = pd.DataFrame({"entity": attacks.host, "start": attacks.time - 1, "end": attacks.time + 1})
    options = {
        "focus": {"focus": "zone=in"},
        "incidents": {"incidents": incidents, "label": None},
        "detector": {"detector": lambda x: (x[:, 0] > 6) & (x[:, 1] > 4), "inputs": ["a", "b"], "label": None},
        "max_alerts_per_day": {"max_alerts_per_day": 1},
        "weight": {"weight": "many"},
        "derive": {"derive": True},
    }[option]
    data = train if "label" not in options else train.drop(columns="label")
    report = learn(data, points=True, out=tmp_path, **{**QUICK, "max_conditions": 4, **options}).report
    wanted = (later.label == "attack") & ((later.zone == "in") | (option != "focus"))
    found = backtest(tmp_path, later, label="label").overall
    assert (found["tp"], found["fp"]) == (wanted.sum(), 0) and not errors(report.overall)
    assert sum(rule.conditions for rule in report.rules) <= 4


def test_plain_rules_and_points_do_not_share_a_pack(pack, tmp_path_factory):
    with pytest.raises(BadInput, match="pack of points"):
        learn(votes(0), out=pack, **QUICK)
    learn(votes(0), out=(plain := tmp_path_factory.mktemp("plain")), **QUICK)
    with pytest.raises(BadInput, match="plain rules"):
        learn(votes(0), points=True, out=plain, **QUICK)


def alerts(seed, windows=900):
    """Two of three telling alerts make an attack. The loud one says nothing."""
    random, rows = np.random.default_rng(seed), []
    for window in range(windows):
        seen = [name for name in ("scan", "login", "dump") if random.random() < 0.25]
        label = "attack" if len(seen) > 1 else "benign"
        for name in [*seen, *["loud"] * (random.random() < 0.7)]:
            level = "high" if name == "loud" else "low"
            rows.append((1_700_000_400 + 1800 * window + 60, f"h{window % 7}", name, level, label))
    return pd.DataFrame(rows, columns=["time", "host", "alert", "severity", "label"])


@pytest.mark.parametrize("source", ["item", "existing"])
def test_a_teams_own_alerts_get_points_over_a_window(source, tmp_path):
    (rules := tmp_path / "rules").mkdir()
    for name in ("scan", "login", "dump", "loud"):
        detection = {"selection": {"alert": name}, "condition": "selection"}
        level = "high" if name == "loud" else "low"
        rule = {"title": name, "logsource": {"category": "application"}, "detection": detection, "level": level}
        (rules / f"{name}.yml").write_text(yaml.safe_dump(rule))
    own = {"item": "alert"} if source == "item" else {"existing": rules}
    pack = tmp_path / "pack"
    report = learn(alerts(0), points=True, by="host", window="10m", out=pack, label="label", **own).report
    assert errors(report.overall) == 0
    assert [rule.score_now for rule in report.rules] == ["low"] * 3
    assert [(one.name, one.score_now) for one in report.points.unscored] == [("loud", "high")]
    assert (sum_of(pack)["group-by"], sum_of(pack)["timespan"]) == (["host"], "10m")
    assert backtest(pack, alerts(1), label="label").overall["mcc"] == 1


def team_rule(folder, name, selection, **more):
    body = {"title": name, "name": name, "logsource": {"category": "application"}, **more}
    body["detection"] = {"selection": selection, "condition": "selection"}
    (folder / f"{name}.yml").write_text(yaml.safe_dump(body))


def test_a_teams_rules_get_points_from_verdicts_and_follow_their_filters(tmp_path):
    (rules := tmp_path / "rules").mkdir()
    for name in "abc":
        team_rule(rules, name, [{f"{name}|gt": 6}, {"trust|re": "^never$"}], level="low")
    team_rule(rules, "rare", {"a|gt": 8, "b|gt": 8, "c|gt": 6, "trust": "own"})
    team_rule(rules, "silent", {"a": 99})
    section = {"rules": ["a", "b"], "selection": {"trust": "signed"}, "condition": "not selection"}
    known = {"title": "Known", "logsource": {"category": "application"}, "filter": section}
    (rules / "known.yml").write_text(yaml.safe_dump(known))
    table, pack = votes(0).drop(columns="label"), tmp_path / "pack"
    is_true = ((table[list("abc")] > 6).sum(axis=1) > 1) & (table.trust != "signed")
    table["verdict"] = np.where(is_true, "true positive", "false positive")
    options = {"points": True, "existing": rules, "label": "verdict", "max_fpr": 0.01, "out": pack}
    report = learn(table, **options).report
    worth, threshold = sum_of(pack)["points"], sum_of(pack)["threshold"]
    assert backtest(pack, table, label="verdict").overall["mcc"] == 1
    assert worth["rare"] == threshold > max(worth[name] for name in "abc")
    assert any("Not judged" in note and "1 --existing rule," in note for note in report.data.notes)
    (rules / "known.yml").unlink()
    learn(table, **{**options, "max_fpr": 1})
    assert backtest(pack, table, label="verdict").overall["fp"] > 20


def host_events(seed, windows=500):
    """An attack shows two of three signs, each in its own kind of event."""
    random, rows = np.random.default_rng(seed), []
    kinds = {1: ("Image", "whoami"), 11: ("TargetFilename", "payload"), 22: ("QueryName", "pastebin")}
    for window in range(windows):
        seen = {code: random.random() < 0.25 for code in kinds}
        for code, (field, sign) in kinds.items():
            for word in [random.choice(["word", "excel", "teams"]), *[sign] * seen[code]]:
                value = f"{word}.com" if code == 22 else f"C:\\Windows\\{word}.exe"
                event = {"Channel": "Microsoft-Windows-Sysmon/Operational", "EventID": code, field: value}
                event |= {"Computer": f"h{window % 7}", "time": 1_700_000_460 + 1800 * window}
                rows.append({**event, "label": "attack" if sum(seen.values()) > 1 else "benign"})
    return pd.DataFrame(rows)


def test_signals_of_several_kinds_are_learned_over_a_window(tmp_path):
    options = {"points": True, "label": "label", "methods": ["search"], "use": ["*"]}
    report = learn(host_events(0), by="Computer", window="10m", out=tmp_path, **options).report
    assert len({str(rule.logsource) for rule in report.rules}) == 3
    assert backtest(tmp_path, host_events(1), label="label").overall["mcc"] == 1
    with pytest.raises(BadInput, match="several kinds"):
        learn(host_events(0), **options)


def test_a_sum_over_a_window_takes_its_tags_and_level_from_the_packs_table(tmp_path):
    options = {"points": True, "label": "label", "methods": ["search"], "use": ["*"], "by": "Computer", "window": "10m"}
    learn(host_events(0), out=tmp_path, **options)
    table, file = tmp_path / "techniques.yml", tmp_path / "points.yml"
    table.write_text(table.read_text().replace("tags: []", "tags: [attack.t1033]\n  level: high"))
    learn(host_events(0), out=tmp_path, **options)
    assert (sum_of(tmp_path)["tags"], sum_of(tmp_path)["level"]) == (["attack.t1033"], "high")
    signals = [next(yaml.safe_load_all(one.read_text())) for one in tmp_path.glob("signals/*")]
    assert {one["level"] for one in signals} == {"informational"}
    assert all(("tags" in one) == one["title"].startswith("Attack") for one in signals)
    file.write_text(file.read_text().replace("level: high", "level: low"))
    table.write_text(table.read_text().replace("t1033", "t1087"))
    learn(host_events(0), out=tmp_path, **options)
    assert (sum_of(tmp_path)["tags"], sum_of(tmp_path)["level"]) == (["attack.t1087"], "low")


def test_one_sign_does_not_count_twice_in_a_window(tmp_path):
    flows = simulate(60_000).to_pandas()
    report = learn(flows, label="label", points=True, by="id.orig_h", window="5m", max_fpr=0.01, out=tmp_path).report
    fields = [set(re.findall(r"\b[a-z.]+_\w+|duration", one.symbols)) for one in report.rules]
    for (one, own), (other, others) in combinations(zip(report.rules, fields, strict=True), 2):
        assert not (own == others and one.test.tp == other.test.tp), (one.symbols, other.symbols)
    assert report.overall.recall > 0.9


def test_attacks_in_one_kind_of_several_add_up_within_an_event(tmp_path):
    events = host_events(0, 200)
    events["label"] = np.where(events.Image.str.contains("whoami", na=False), "attack", "benign")
    learn(events, points=True, out=tmp_path, use=["Image"], **QUICK)
    assert backtest(tmp_path, events, label="label").overall["mcc"] == 1


def test_the_summary_sets_signs_of_innocence_apart_and_says_how_many_signals_it_takes(learned):
    lines = [line.strip() for line in learn_text.summary(learned[1], "pack").splitlines()]
    assert lines[lines.index("Sign of innocence:") + 1].endswith("trust = signed")
    assert any("takes at least 3 signals" in line for line in lines)
