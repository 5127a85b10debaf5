import json

import pytest
from ksconf.conf.parser import GLOBAL_STANZA, PARSECONF_STRICT, parse_conf

from addon.deploy.run import deploy
from rulegen.cli.main import main
from rulegen.core.errors import BadInput
from tests import spl_evaluator
from tests.addon.sites import rule
from tests.standins.kibana import invalid

NASTY = 'x]\n[default]\nsearch = | delete\r# `m` $t$ "q" ;\u2028\\'


def conf(path):
    stanzas = parse_conf(str(path), PARSECONF_STRICT)
    assert all(key.startswith("#") for key in stanzas.pop(GLOBAL_STANZA, ())), "a setting is outside any stanza"
    return stanzas


def test_an_independent_parser_reads_back_a_search_that_works(pack, tmp_path):
    value = 'a "b" | `c` $d$\n[e]'
    rules = pack(rule(NASTY, {"app": value}, title=NASTY, description=NASTY), rule("plain"))
    out = tmp_path / "app" / "default" / "savedsearches.conf"
    result = deploy(rules, out=out, index="main")
    searches, macros = conf(out), conf(out.with_name("macros.conf"))
    assert list(searches) == [step.name for step in result.rules]
    nasty, plain = searches.values()
    assert list(nasty) == list(plain)
    assert {key: plain[key] for key in ("disabled", "enableSched", "counttype", "action.notable")} == {
        "disabled": "1",
        "enableSched": "1",
        "counttype": "number of events",
        "action.notable": "1",
    }
    assert not plain.keys() & {"is_scheduled", "alert_type", "actions"}
    search = "".join(macros[part]["definition"] if n % 2 else part for n, part in enumerate(nasty["search"].split("`")))
    events = [{"index": "main", "_time": 1.0, "src_ip": src, "app": app} for src, app in (("hit", value), ("no", "a"))]
    assert [row["rulegen_entity"] for row in spl_evaluator.results(search, events)] == ["hit"]


def test_searches_from_a_file_are_recognised_on_the_server(splunk, pack, tmp_path):
    out = tmp_path / "savedsearches.conf"
    deploy(pack(rule("a", description=NASTY)), out=out, index="main", name=splunk.name)
    rest = {"enableSched": "is_scheduled", "counttype": "alert_type", "relation": "alert_comparator"}
    rest["quantity"] = "alert_threshold"
    for name, settings in conf(out).items():
        splunk.store["search", name] = {rest.get(key, key): settings[key] for key in settings} | {
            "actions": "notable,risk"
        }
    splunk.saved.macros.update({("search", name): one for name, one in conf(out.with_name("macros.conf")).items()})
    assert splunk.actions(pack(rule("a", description=NASTY))) == {"a": "unchanged"}


def test_ndjson_is_valid_for_kibana_and_recognised_there(kibana, pack, tmp_path):
    rules, out = pack(rule("a", title=NASTY), rule("b")), tmp_path / "rules.ndjson"
    assert main(["deploy", str(rules), "--out", str(out), "--index", "main", "--name", kibana.name]) == 0
    assert "erases" in kibana.capsys.readouterr().err
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(invalid(line), line["enabled"]) for line in lines] == [(None, False)] * 2
    assert lines[0]["name"] == NASTY
    for line in lines:
        kibana.kibana.create_rule(line)
    assert kibana.actions(rules) == {"a": "unchanged", "b": "unchanged"}


def test_writing_again_gives_the_same_bytes_and_keeps_tuned_macros(pack, tmp_path):
    out, macros = tmp_path / "savedsearches.conf", tmp_path / "macros.conf"
    macros.write_text("[rulegen_pack_filter]\ndefinition = search NOT src=scanner")
    deploy(pack(rule("a")), out=out, index="main")
    first = out.read_bytes(), macros.read_bytes()
    out.write_bytes(first[0].replace(b"\n", b"\r\n"))
    deploy(pack(rule("a")), out=out, index="main")
    assert (out.read_bytes(), macros.read_bytes()) == first
    deploy(pack(rule("b")), out=out, index="main")
    assert [one["definition"] for one in conf(macros).values()] == ["search NOT src=scanner", "search *", "search *"]


@pytest.mark.parametrize("file", ["savedsearches.conf", "rules.ndjson"])
def test_a_file_with_anything_else_in_it_is_not_replaced(pack, tmp_path, file):
    out = tmp_path / file
    deploy(pack(rule("a")), out=out, index="main")
    deploy(pack(rule("b")), out=out, index="main")
    with pytest.raises(BadInput, match="did not write for the pack other"):
        deploy(pack(rule("b")), out=out, index="main", name="other")
    out.write_text(edited := out.read_text().replace("22", "23"))
    with pytest.raises(BadInput, match="--overwrite-edits"):
        deploy(pack(rule("b")), out=out, index="main")
    assert out.read_text() == edited
    deploy(pack(rule("b")), out=out, index="main", overwrite_edits=True)
    assert out.read_text() != edited


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("rules.txt", {"index": "main"}, "savedsearches.conf for Splunk"),
        ("savedsearches.conf", {}, "--index"),
        ("savedsearches.conf", {"index": "main", "enable": True}, "unverified"),
    ],
)
def test_bad_input_writes_nothing(pack, tmp_path, file, options, message):
    with pytest.raises(BadInput, match=message):
        deploy(pack(rule("a"), budget="unverified"), out=tmp_path / "new" / file, **options)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("file", ["savedsearches.conf", "rules.ndjson"])
@pytest.mark.parametrize("spoilt", ["title: [broken", rule("b", {"time|hour": 3})])
def test_a_rule_that_is_refused_does_not_drop_out_of_the_file(pack, tmp_path, file, spoilt):
    out = tmp_path / file
    assert deploy(pack(rule("a"), spoilt), out=out, index="main").held_back
    deploy(pack(rule("a"), rule("b")), out=out, index="main")
    before = out.read_bytes()
    with pytest.raises(BadInput, match="would lose"):
        deploy(pack(rule("a"), spoilt), out=out, index="main")
    assert out.read_bytes() == before
