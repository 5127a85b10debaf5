"""Other people's text goes through each writer, and comes out as text."""

import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

from rulegen.cli.main import main
from rulegen.core.printable import printable
from rulegen.rules.compile import BACKENDS, compile_rules
from tests import spl_evaluator
from tests.hunt.hunting.scenes import busy_host, written
from tests.learning.test_relearn import SLOW, UPLOAD, flows
from tests.sigma_examples import sigma
from tests.upkeep.noisy_rule import SCANNER, alerts, hits, write_rule

MARKUP = "=1+1 <script>x</script> ![a](http://e.example) @all `b` | $c$ \"d\" 'e': #f &g; {{h}} _i_ ]]> \\"
CONTROLS = "\x1b[2J\x9b\r\n# j\u202e\u2028k"
HOSTILE = MARKUP + CONTROLS


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        ended = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended == code, err
        assert_inert(out + err)
        return out

    return run


def assert_inert(text):
    assert text.replace("\n", "").isprintable() and "\n# j" not in text


def assert_plain_page(page):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(page)
    assert not tags & {"script", "img"} and "&lt;script&gt;" in page
    assert not set(page) & set("\x1b\x9b\r\u202e\u2028")
    return tags


def test_the_relearning_summary(run, tmp_path):
    for name, kinds in (("old", [UPLOAD]), (HOSTILE.replace("/", ""), [UPLOAD, (HOSTILE, *SLOW[1:])])):
        frame = flows(len(kinds), *kinds).rename(columns={"duration": HOSTILE})
        frame.to_json(tmp_path / name, orient="records", lines=True)
        out = run("learn", name, "--label", "label", "--method", "search", "--max-fpr", 0.01, "--out", "pack")
        (tmp_path / "pack/rules/own.yml").write_text(sigma({"orig_pkts": 999}, top={"title": HOSTILE}))
    page = MarkdownIt().enable("table").render(out)
    assert not assert_plain_page(page) & {"a", "em", "h1"} and "### Added" in out
    assert all("@all" not in text.split("<code>")[0] for text in page.split("</code>"))
    assert_plain_page((tmp_path / "pack/report.html").read_text())


@pytest.mark.parametrize("text", [MARKUP, HOSTILE], ids=["markup", "controls"])
def test_a_filter_its_queries_and_its_check(run, tmp_path, text):
    rule, frame = write_rule(tmp_path / "rules", title=text), alerts(backups=0, strays=0)
    frame["user"] = [text if source == SCANNER else f"user{row}" for row, source in enumerate(frame.pop("src_ip"))]
    frame.to_json(tmp_path / "alerts", orient="records", lines=True)
    assert printable(text) in run("tune", rule, "alerts", "--reason", text, "--expires", "2d")
    (file,) = (tmp_path / "rules/filters").iterdir()
    assert_inert(file.read_text())
    assert yaml.safe_load(file.read_text())["reason"] == text

    kept = [row for row, user in enumerate(frame.user) if user != text]
    assert hits(rule, frame) == len(kept)
    for target in BACKENDS:
        is_refused = text == HOSTILE and target != "spl"
        assert len(run("compile", rule, "--target", target, code=2 * is_refused).splitlines()) == 1 - is_refused
    assert spl_evaluator.run(compile_rules(rule, "spl").queries[0].query, frame.astype(str).to_dict("records")) == kept
    assert f"Its reason: {printable(text)}" in run("check", "rules", "alerts", "--max-fpr", 1)


def test_junit(run, tmp_path):
    examples = {"examples": {"must_hit": [{"a": HOSTILE + "\uffff"}]}}
    (tmp_path / "rule.yml").write_text(sigma({"a": 1}, top={"title": HOSTILE, "rulegen": examples}))
    run("backtest", "rule.yml", "--junit", "junit.xml", code=1)
    (case,) = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert case.get("classname") == printable(HOSTILE) and "<script>" in case.find("failure").text


@pytest.mark.parametrize("name", [MARKUP, HOSTILE, "\u201ca\u201d"], ids=["markup", "controls", "curly"])
def test_a_hunt_and_the_query_that_is_cut_from_it(run, tmp_path, name):
    host = busy_host()
    tool = host.start(host.explorer, name, f"needle {HOSTILE}")
    host.opens(tool, host.lsass, 0x1010, HOSTILE)
    log = written(tmp_path, host.events)
    assert f"pid {tool.pid}" in run("hunt", "lsass-dump", log, "--html", "hunt.html")
    assert "svg" in assert_plain_page((tmp_path / "hunt.html").read_text())
    (tmp_path / "cut.yml").write_text(run("hunt", "--cut", f"needle {HOSTILE}", log))
    assert json.loads(run("hunt", "cut.yml", log, "--json"))["matches"][0]["actor"]["pid"] == tool.pid
