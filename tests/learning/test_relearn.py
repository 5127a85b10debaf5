import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
import yaml

from rulegen.core.conditions import fields_of
from rulegen.core.errors import NoRuleFound
from rulegen.data.read import read_events
from rulegen.learning import learner
from rulegen.learning.learn import learn
from rulegen.learning.relearning import apply
from rulegen.learning.relearning.challengers import Contest, Entry, Terms
from rulegen.mining.selection.tally import ErrorCounter
from rulegen.mining.training import TrainingSet
from rulegen.report.learn_text import changes_markdown, summary
from rulegen.rules.backtest import backtest
from rulegen.rules.match.examples import check_examples
from rulegen.rules.pack.revise import as_learned
from rulegen.rules.sigma.load import load_rules, parse_rules
from tests.learned_examples import sigma_check
from tests.learning.sysmon_lab import Lab
from tests.learning.test_learn import contents
from tests.learning.test_recordings import DUMPS
from tests.learning.test_windows import START, alert_stream, cells
from tests.public_data import public

QUICK = {"label": "label", "methods": "search", "max_fpr": 0.002}
USUAL = {"orig_bytes": (100, 1000), "resp_bytes": (100, 1000), "duration": (1, 20), "orig_pkts": (1, 20)}
UPLOAD = ("upload", 200, {"orig_bytes": (5000, 9000)})
SLOW = ("slow", 200, {"duration": (100, 200)})
FLOOD = ("flood", 30, {"orig_pkts": (500, 900)})


def flows(seed, *kinds):
    """Each kind is its label, its rows, and the ranges in which it is unusual."""
    random = np.random.default_rng(seed)
    frames = [
        pd.DataFrame({field: random.integers(*span, rows) for field, span in {**USUAL, **unusual}.items()}).assign(
            label=label
        )
        for label, rows, unusual in (("benign", 2500, {}), *kinds)
    ]
    return pd.concat(frames, ignore_index=True).assign(
        **{"id.orig_h": lambda frame: [f"10.0.0.{row % 50}" for row in frame.index]}
    )


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "pack"
    return learn(flows(0, UPLOAD, SLOW), out=folder, **QUICK), folder


@pytest.fixture
def pack(first, tmp_path):
    return shutil.copytree(first[1], tmp_path / "pack")


@pytest.fixture(autouse=True)
def on_a_later_day(first, monkeypatch):
    for module in (learner, apply):
        monkeypatch.setattr(module, "date", type("Later", (), {"today": lambda: date(2040, 1, 1)}))


def relearn(pack, data, **options):
    """Checks what must hold after any run, and returns the report."""
    options = {**QUICK, "out": pack, **options}
    report = learn(data, **options).report
    assert not any(one.failure for one in check_examples(pack))
    checked = sigma_check(pack / "rules")
    assert checked.exit_code == 0, checked.output
    assert {rule.id for rule in report.rules} == {rule.id for rule in load_rules(pack).rules}
    before = contents(pack)
    assert learn(data, **options).report.changes.is_repeat
    assert contents(pack) == before
    return report


def actions(report):
    return {one.file.removeprefix("rules/").removesuffix(".yml"): one.action for one in report.changes.rules}


def edit(file, *pairs):
    text = file.read_text()
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    file.write_text(text)


def rule_in(file):
    return list(yaml.safe_load_all(file.read_text()))[-1]


def own_rule(file, selection, logsource):
    detection = {"selection": selection, "condition": "selection"}
    rule = {"title": "Ours", "id": "5f0c1a52-7b1e-4f4a-8a55-0d2f3a9c1b11", "logsource": logsource}
    file.write_text(yaml.safe_dump({**rule, "detection": detection}))
    return file


def test_the_same_data_changes_no_file(pack):
    before = contents(pack)
    assert learn(flows(0, UPLOAD, SLOW), out=pack, **QUICK).report.changes.is_repeat
    assert contents(pack) == before


def test_a_resample_changes_no_rule_and_is_tested_on_rows_that_none_has_seen(first, pack):
    before = contents(pack / "rules")
    (pack / "techniques.yml").write_text("slow: {tags: [attack.impact], level: low}\n")
    report = relearn(pack, flows(0, UPLOAD, SLOW).sample(frac=1, random_state=1), seed=5)
    assert actions(report) == {"slow_1": "kept", "upload_1": "kept"}
    assert report.data.test_rows == first[0].report.data.test_rows
    assert [name.name for name, text in contents(pack / "rules").items() if text != before[name]] == ["slow_1.yml"]
    assert rule_in(pack / "rules/slow_1.yml")["level"] == "low"


def test_rows_that_the_rules_were_learned_from_leave_the_test_data(first, pack):
    report = learn(flows(1, UPLOAD, SLOW), test=flows(0, UPLOAD, SLOW), out=pack, **QUICK).report
    assert report.data.test_rows == first[0].report.data.test_rows
    assert any("learned from them before" in note for note in report.data.notes)


def test_a_new_class_gets_a_rule_and_an_absent_one_keeps_its_own(pack):
    before = contents(pack / "rules")
    report = relearn(pack, flows(1, UPLOAD, FLOOD))
    assert actions(report) == {"slow_1": "kept", "upload_1": "kept", "flood_1": "added"}
    assert contents(pack / "rules").items() > before.items()
    text = changes_markdown(report, report.changes)
    assert text.startswith("## Rules: 1 added, 2 kept") and "| flood | 9 | 0.00% | 100.00% |" in text


def test_a_full_pack_makes_room_for_a_new_class_whose_name_stays_text(tmp_path):
    kinds = [UPLOAD, ("upload", 60, SLOW[2])]
    learn(flows(0, *kinds), out=tmp_path, max_conditions=2, **QUICK)
    data = flows(1, *kinds, ("<b>[x](y)|@all", *FLOOD[1:]))
    report = learn(data, out=tmp_path, max_conditions=2, **QUICK).report
    assert actions(report) == {"upload_1": "kept", "upload_2": "retired", "b_x_y_all_1": "added"}
    text = changes_markdown(report, report.changes)
    assert r"| \<b\>\[x\](y)\|@&#8203;all | 9 |" in text and "<b>" not in text


def test_a_moved_threshold_keeps_the_id_and_what_people_wrote(pack):
    file = pack / "rules/upload_1.yml"
    old = rule_in(file)
    mine = "      - {orig_bytes: 8000}\n"
    edit(file, "status: experimental", "status: stable  # since May\nauthor: SOC", "level: medium", "level: high")
    edit(file, " events.\n", " events. Call the storage team.\n", "\n  condition", "  # tuned\n  condition")
    edit(file, "    must_not_hit", f"{mine}    must_not_hit")
    report = relearn(pack, flows(1, UPLOAD, SLOW, ("benign", 300, {"orig_bytes": (1000, 4000)})))
    assert actions(report) == {"slow_1": "kept", "upload_1": "revised"}
    assert report.changes.before.fp > 20 and (report.overall.fp, report.overall.fn) == (0, 0)
    new = rule_in(file)
    bound = new["detection"]["selection"]["orig_bytes|gt"]
    assert 4000 <= bound < 5000 and f"{bound:,}" in new["title"] and f"{bound:,}" in new["description"]
    assert (new["id"], new["date"], new["modified"], new["level"]) == (old["id"], old["date"], date(2040, 1, 1), "high")
    assert all(text in file.read_text() for text in ("stable  # since May\nauthor: SOC", "# tuned", "storage", mine))


def test_other_logic_gets_a_new_id_and_the_old_rules_filter(pack):
    old = rule_in(pack / "rules/upload_1.yml")
    (pack / "filters").mkdir()
    section = {"rules": [old["id"]], "selection": {"id.orig_h": "10.0.0.7"}, "condition": "not selection"}
    body = yaml.safe_dump({"title": "Backups", "logsource": old["logsource"], "filter": section})
    (pack / "filters/backups.yml").write_text(f"# ticket 12\n{body}")
    kinds = [("benign", 300, UPLOAD[2]), ("upload", 200, {"resp_bytes": (5000, 9000)}), SLOW]
    kinds.append(("upload", 100, {**UPLOAD[2], "resp_bytes": (5000, 9000)}))
    fresh = flows(2, *kinds)
    report = relearn(pack, flows(1, *kinds), test=fresh)
    assert actions(report) == {"slow_1": "kept", "upload_1": "retired", "upload_2": "added"}
    retired = rule_in(pack / "rules/upload_1.yml")
    assert (retired["status"], retired["detection"]) == ("deprecated", old["detection"])
    assert "benign training cases" in retired["rulegen"]["retired"]
    assert rule_in(pack / "rules/upload_2.yml")["related"] == [{"id": old["id"], "type": "obsolete"}]
    assert (pack / "filters/backups.yml").read_text().startswith("# ticket 12")
    filtered = np.count_nonzero((fresh.label == "upload") & (fresh["id.orig_h"] == "10.0.0.7"))
    assert (report.overall.fn, report.overall.fp) == (filtered, 0)
    assert cells(backtest(pack, fresh, label="label").as_dict()["overall"]) == cells(report.overall)


def test_peoples_rules_and_decisions_stand(pack):
    edit(pack / "rules/slow_1.yml", "experimental", "deprecated")
    exception = "  lab:\n    id.orig_h|cidr: 10.0.0.0/29\n  condition: selection and not lab"
    edit(pack / "rules/upload_1.yml", "  condition: selection", exception)
    own_rule(
        pack / "rules/our_own_rule.yml", {"id.orig_h": "10.0.0.9"}, rule_in(pack / "rules/slow_1.yml")["logsource"]
    )
    before, fresh = contents(pack / "rules"), flows(2, UPLOAD, SLOW)
    report = learn(flows(1, UPLOAD, SLOW), test=fresh, out=pack, **QUICK).report
    assert contents(pack / "rules") == before
    assert cells(backtest(pack, fresh, label="label").as_dict()["overall"]) == cells(report.overall)
    assert all(name in " ".join(report.warnings) for name in ("our_own_rule.yml hits", "slow_1.yml, which you"))
    assert not any("10.0.0." in str(rule.hits + rule.false_hits) for rule in report.rules)


@pytest.mark.parametrize("options", [{"max_conditions": 1}, {"ignore": "duration"}])
def test_tighter_settings_retire_a_rule(pack, options):
    report = learn(flows(1, UPLOAD, ("slow", 50, SLOW[2])), out=pack, **QUICK, **options).report
    assert actions(report) == {"slow_1": "retired", "upload_1": "kept"}


def test_a_count_that_must_rise_keeps_its_correlation(tmp_path):
    def logins(seed, busiest):
        random = np.random.default_rng(seed)
        counts = [(100, "brute") if at % 20 == 7 else (random.integers(1, busiest), "benign") for at in range(600)]
        rows = [
            (START + at * 600 + n, f"host-{at % 5}", "fail", label)
            for at, (size, label) in enumerate(counts)
            for n in range(size)
        ]
        return pd.DataFrame(rows, columns=["time", "host", "result", "label"]).assign(size=lambda all: all.index % 3)

    options = {"by": "host", "window": "10m"}
    (before,) = learn(logins(0, 5), out=tmp_path, **QUICK, **options).report.rules
    report = relearn(tmp_path, logins(1, 70), **options)
    (after,) = report.rules
    assert (after.id, report.changes.rules[0].action, report.overall.fp) == (before.id, "revised", 0)
    bound = rule_in(tmp_path / after.file)["correlation"]["condition"]["gt"]
    assert 69 <= bound < 100 and after.margins[0].change == after.margins[0].pack_change == 100 - bound


def test_an_itemset_pack_is_kept(tmp_path):
    options = {"by": "host", "window": "10m", "item": "alert"}
    learn(alert_stream(0), out=tmp_path, **QUICK, **options)
    report = learn(alert_stream(1), out=tmp_path, **QUICK, **options).report
    assert actions(report) == {"intrusion_1": "kept"} and report.overall.recall == 1


def test_a_capture_pack_gains_a_rule_for_new_captures(tmp_path):
    def capture(numbers, dump, folder="attack"):
        for number in numbers:
            Lab(f"victim{number}", "marisol", number, guest_tools=True).intrude(*dump).save(tmp_path / folder)
            Lab(f"desk{number}", "quentin", 10 + number).save(tmp_path / "baseline")

    options = {"attack": tmp_path / "attack", "baseline": tmp_path / "baseline", "focus": "TargetImage=*\\lsass.exe"}
    capture([0, 1], DUMPS[0])
    learn(out=tmp_path / "pack", **options)
    before = contents(tmp_path / "pack/rules")
    capture([2, 3], DUMPS[2])
    beside = learn(existing=tmp_path / "pack", **options).report
    assert "0x1410" in beside.rules[0].yaml and "0x1410" not in str(before)
    report = learn(out=tmp_path / "pack", **options).report
    assert all(one.hits for one in report.shortlist.captures)
    assert sorted(one.action for one in report.changes.rules) == ["added", "retired"]
    assert contents(tmp_path / "pack/rules") != before
    before = contents(tmp_path / "pack")
    learn(out=tmp_path / "pack", **options)
    assert contents(tmp_path / "pack") == before
    assert not any(one.failure for one in check_examples(tmp_path / "pack"))


def test_only_what_existing_rules_miss_is_learned(tmp_path):
    theirs = own_rule(tmp_path / "theirs.yml", {"duration|gte": 90}, {"product": "zeek"})
    report = learn(flows(0, UPLOAD, SLOW), existing=theirs, **QUICK).report
    assert [rule.attack for rule in report.rules] == ["upload"]
    assert (report.existing.alone.tp, report.existing.together.tp, report.existing.added_by_rule) == (60, 120, [60])
    text = summary(report, None)
    assert "adds 60 of the 60" in " ".join(text.split()) and "Under 50%" not in text
    with pytest.raises(NoRuleFound, match="catch every attack"):
        learn(flows(0, SLOW), existing=theirs, **QUICK)


def test_a_margin_is_what_takes_half_of_the_attacks_past():
    small = ("beacon", 300, {"orig_bytes": (20, 21)})
    data = flows(0, small, ("probe", 300, {"orig_bytes": (20, 71), "resp_bytes": (5000, 5001)}))
    result = learn(data, **QUICK)
    margin = result.report.rules[0].margins[0]
    assert (margin.field, margin.kind, margin.unit) == ("orig_bytes", "padding", "bytes")

    def caught(padding):
        padded = data[data.label == "beacon"].assign(orig_bytes=20 + padding).drop(columns="label")
        return backtest(result.rules, padded).counts.hits

    assert (caught(margin.pack_change - 1), caught(margin.pack_change)) == (300, 0)


def test_a_description_that_an_edit_left_behind_is_named(pack):
    file = pack / "rules/upload_1.yml"
    bound = rule_in(file)["detection"]["selection"]["orig_bytes|gt"]
    edit(file, f"orig_bytes|gt: {bound}", "orig_bytes|gt: 4321")
    (note,) = learn(flows(0, UPLOAD, SLOW), out=pack, **QUICK).report.changes.notes
    assert "upload_1.yml" in note and "old" in note
    edit(file, f"than {bound:,}", "than 4,321")
    assert learn(flows(0, UPLOAD, SLOW), out=pack, **QUICK).report.changes.notes == []


def test_a_rule_is_read_back_in_the_order_that_it_was_written():
    detection = {
        "selection": {"a|gt": 1, "c|gt": 3},
        "filter_b": {"b|lte": 2},
        "condition": "selection and not filter_b",
    }
    document = {"title": "T", "logsource": {"category": "flow"}, "detection": detection, "fields": ["a", "b", "c"]}
    (rule,) = parse_rules([yaml.safe_dump(document)]).rules
    assert list(fields_of(as_learned(rule).condition)) == ["a", "b", "c"]


def test_a_hand_written_rule_has_a_margin_too(pack):
    own_rule(pack / "rules/ours.yml", {"orig_bytes|lt": 50}, rule_in(pack / "rules/upload_1.yml")["logsource"])
    report = learn(flows(1, UPLOAD, SLOW, ("beacon", 200, {"orig_bytes": (20, 21)})), out=pack, **QUICK).report
    assert [margin.change for rule in report.rules if rule.title == "Ours" for margin in rule.margins] == [30]


def test_a_pack_over_a_budget_that_fresh_rules_break_too_is_only_revised():
    classes = np.repeat([0, 1], [2000, 1000])
    cases = np.arange(len(classes))
    tally = ErrorCounter(
        TrainingSet((), np.zeros((len(cases), 0)), classes, ("benign", "scan"), np.ones(len(cases)), cases)
    )
    noisy, tighter, fresh = ((cases < false) | (cases >= 2000 + missed) for false, missed in ((8, 0), (1, 9), (0, 5)))
    entries = [Entry(noisy, 2), Entry(tighter, 2, heir_to=0), Entry(fresh, 2)]

    def winners(max_fpr):
        terms = Terms(max_fpr, noisy_fpr=0.004, max_conditions=50, false_cost=100, known=frozenset({1}))
        return Contest(entries, frozenset({0}), frozenset({2}), cases < 0, tally, terms).winners()

    assert (winners(0.004), winners(0.001)) == ({0}, {1})


def test_a_resample_of_real_traffic_keeps_the_ids(tmp_path):
    rows = read_events(public("tasks/unsw-nb15/train.csv.gz")).arrow
    for seed in (0, 1):
        report = learn(rows.take(np.arange(seed, rows.num_rows, 4)), label="label", out=tmp_path, seed=seed).report
    fates = [one.action for one in report.changes.rules if one.before]
    assert fates.count("retired") <= 1 < len(fates) / 5
