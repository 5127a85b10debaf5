from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from rulegen.core.conditions import And, Compare, OneOf
from rulegen.core.schemas.catalog import load_schema
from rulegen.learning.learn import learn
from rulegen.learning.learner import notable_classes
from rulegen.report.learn_html import render
from rulegen.report.learn_text import summary
from rulegen.rules.backtest import backtest
from rulegen.rules.sigma.learned import LearnedCorrelation, LearnedRule
from rulegen.rules.sigma.nature import evasions, nature_of
from rulegen.rules.sigma.write import title_choices

CONN = load_schema("zeek-conn")
WEB, SSH, FAILED = OneOf("id.resp_p", (443,)), OneOf("id.resp_p", (22,)), OneOf("conn_state", ("REJ", "S0"))


def rule(*tests, counted=False):
    counting = LearnedCorrelation("event_count", (And(tests),), ("id.orig_h",), 300, 20) if counted else None
    return LearnedRule(And(tests), "Malicious", "search", None, [], 1.0, 50, [], counting)


def flows(seed, **attack):
    """One flow for each client, so that nothing can be counted. Every tenth is an attack."""
    random, rows = np.random.default_rng(seed), np.arange(2000)
    is_attack = rows % 10 == 0
    usual = {
        "id.resp_p": random.choice([80, 443], len(rows)),
        "orig_bytes": random.integers(2000, 9000, len(rows)),
        "resp_bytes": random.integers(100, 90_000, len(rows)),
        "local_resp": np.zeros(len(rows), bool),
    }
    columns = {name: np.where(is_attack, attack.get(name, values), values) for name, values in usual.items()}
    parties = {"id.orig_h": [f"10.0.{row // 250}.{row % 250}" for row in rows], "id.resp_h": "10.9.0.1"}
    return pd.DataFrame(
        {"ts": 1.7e9 + 60.0 * rows, **parties, **columns, "label": np.where(is_attack, "bad", "benign")}
    )


def recall(result, events):
    return backtest(result.rules, events, label="label").overall["recall"]


@pytest.mark.parametrize(
    ("learned", "schema", "nature", "evasion"),
    [
        (rule(WEB, Compare("orig_bytes", "gt", 1e6)), CONN, "indicator", "another port"),
        (rule(SSH), CONN, "indicator", "another service"),
        (rule(FAILED, Compare("orig_bytes", "lte", 82)), CONN, "indicator", "padding"),
        (rule(OneOf("local_resp", (True,))), CONN, "indicator", "another host or network"),
        (rule(OneOf("qtype_name", ("TXT",))), load_schema("zeek-dns"), "indicator", "another record type"),
        (rule(OneOf("cipher", ("TLS_RSA_WITH_RC4_128_MD5",))), None, "indicator", "another cipher"),
        (rule(Compare("orig_bytes", "gt", 1e6)), CONN, "behaviour", "fewer payload bytes sent by the client"),
        (rule(SSH, FAILED, counted=True), CONN, "behaviour", "a slower pace"),
        (rule(Compare("orig_bytes", "lte", 82), counted=True), CONN, "indicator", "padding"),
    ],
)
def test_one_test_that_is_free_to_fail_makes_an_indicator(learned, schema, nature, evasion):
    assert (nature_of(learned, schema, ()), evasions(learned, schema, ())[0].words) == (nature, evasion)


def test_a_title_leads_with_the_logic_and_counts_what_it_leaves_out():
    def title(*tests):
        return title_choices(rule(*tests), CONN, ())[0]

    cipher = OneOf("cipher", ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",))
    assert title(WEB, cipher) == "Malicious - cipher TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, port 443"
    assert title(OneOf("id.resp_p", tuple(range(20, 30))), FAILED).endswith("REJ or S0, one of 10 ports")
    assert title(WEB, cipher, FAILED, Compare("orig_pkts", "gt", 3)).endswith("REJ or S0, +2 tests")
    both = replace(rule(SSH), attack="ssh-brute-force", also_catches=["port-scan"])
    assert title_choices(both, CONN, ())[0] == "SSH brute force or Port scan - port 22"
    three, five = (replace(both, also_catches=["port-scan", *more]) for more in (["DoS"], ["DoS", "Bot", "Worm"]))
    assert title_choices(three, CONN, ())[0] == "SSH brute force, Port scan or DoS - port 22"
    assert title_choices(five, CONN, ())[0] == "SSH brute force, Port scan or 3 other attacks - port 22"
    wordy = replace(rule(OneOf("uri", ("x" * 300,)), SSH), attack="a" * 70, also_catches=["b" * 70, "c" * 70])
    assert max(map(len, title_choices(wordy, CONN, ()))) <= 256


def test_a_class_is_named_for_a_fifth_of_itself_or_of_the_hits():
    assert notable_classes(np.array([0, 30, 60, 3, 7]), np.array([900, 5000, 60, 10, 500])) == [2, 1, 3]


def test_an_upload_is_learned_by_its_size_where_its_port_fits_as_well():
    result = learn(flows(0, **{"id.resp_p": 4444, "orig_bytes": 5_000_000}), label="label")
    assert recall(result, flows(1, **{"id.resp_p": 443, "orig_bytes": 4_000_000})) == 1
    assert [one.nature for one in result.report.rules] == ["behaviour"]


def test_a_size_band_leaves_room_for_padding_and_is_marked_everywhere():
    result = learn(flows(0, orig_bytes=80), label="label")
    assert recall(result, flows(1, orig_bytes=580)) == 1
    (found,) = result.report.as_dict()["rules"]
    assert found["nature"] == yaml.safe_load(found["yaml"])["rulegen"]["nature"] == "indicator"
    assert found["evasion"] == f"padding (+{found['margins'][0]['change']:,.0f} bytes)"
    assert f"Indicator. Slips past with {found['evasion']}." in summary(result.report, None)
    assert f">{found['evasion']}</td>" in render(result.report)


def test_which_side_is_local_is_learned_on_only_when_asked_for():
    events = flows(0, local_resp=True, orig_bytes=np.random.default_rng(0).integers(2000, 90_000, 2000))
    report = learn(events, label="label").report
    assert "local_resp" in report.data.left_out and "local_resp" not in report.rules[0].symbols
    (forced,) = learn(events, label="label", use=["local_resp"]).report.rules
    assert (forced.symbols, forced.nature) == ("local_resp = true", "indicator")
