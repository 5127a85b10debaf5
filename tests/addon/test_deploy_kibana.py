import re

import pytest

from tests.addon.sites import rule
from tests.sigma_examples import correlation
from tests.standins.server import Reply

RATIO = [{"name": "bytes_per_packets", "kind": "ratio", "left": "bytes", "right": "packets"}]
DERIVED = rule("a", {"bytes_per_packets|gt": 100}, derived=RATIO)


def only(kibana):
    (stored,) = kibana.store.values()
    return stored


def test_a_plain_rule_is_lucene_with_overlap_suppression_and_attack(kibana, pack):
    tagged = rule("a", level="informational", tags=["attack.command_and_control", "attack.t1071.004"])
    kibana.steps(pack(tagged), "--apply", "--schema", "ecs", "--index", "logs-*,flows", "--every", "10m")
    stored = only(kibana)
    assert (stored["language"], stored["query"], stored["index"]) == (
        "lucene",
        "destination.port:22",
        ["logs-*", "flows"],
    )
    assert (stored["interval"], stored["from"], stored["timestamp_override"]) == ("10m", "now-900s", "event.ingested")
    assert (stored["enabled"], stored["severity"], stored["max_signals"]) == (False, "low", 1000)
    assert stored["alert_suppression"]["group_by"] == ["source.ip"]
    assert stored["alert_suppression"]["missing_fields_strategy"] == "doNotSuppress"
    (threat,) = stored["threat"]
    assert (threat["tactic"]["id"], threat["tactic"]["name"]) == ("TA0011", "Command and Control")
    assert [(one["id"], one["subtechnique"][0]["id"]) for one in threat["technique"]] == [("T1071", "T1071.004")]


@pytest.mark.parametrize("text", [DERIVED, rule("a", {"bytes_in|fieldref": "bytes_out"}), rule("a", {"app": "a\nb"})])
def test_what_lucene_cannot_say_is_esql(kibana, pack, text):
    kibana.steps(pack(text), "--apply")
    assert only(kibana)["type"] == "esql"
    assert re.fullmatch(r"from main metadata _id[^\n]+", only(kibana)["query"])


@pytest.mark.parametrize("seconds", [60, 420, 600, 86400])
def test_runs_that_drift_see_every_window_of_a_correlation_whole(kibana, pack, seconds):
    kibana.steps(pack(rule("base"), correlation("event_count", ["base"], {"lt": 3}, span=f"{seconds}s")), "--apply")
    stored = only(kibana)
    bounds = r"window_start>=now\(\)-(\d+) seconds and window_start<=now\(\)-(\d+) seconds$"
    oldest, newest = map(int, re.search(bounds, stored["query"]).groups())
    assert int(stored["from"][4:-1]) >= oldest
    assert newest >= seconds + 300
    runs = range(17, 6 * 86400, int(stored["interval"][:-1]) * 60 + 45)
    seen = {
        start for now in runs for start in range(now - oldest + (oldest - now) % seconds, now - newest + 1, seconds)
    }
    assert seen >= set(range(0, 4 * 86400, seconds))
    assert stored["alert_suppression"]["group_by"] == ["src"]
    assert "timestamp_override" not in stored


def test_rules_go_to_the_profiles_space(kibana, pack):
    kibana.profile["space"] = "soc"
    kibana.steps(pack(rule("a")), "--apply")
    assert [len(rules) for rules in kibana.server.spaces.values()] == [0, 1]
    kibana.profile["space"] = "nowhere"
    assert kibana.deploy(pack(rule("a")), "--apply") == 3
    assert "/s/nowhere" in kibana.err


def test_a_rule_whose_meta_the_editor_dropped_is_still_known(kibana, pack):
    kibana.steps(pack(rule("a")), "--apply")
    only(kibana).update(meta={"from": "5m"}, actions=[{"id": "pager"}])
    assert kibana.actions(pack(rule("a", level="high")), "--apply", code=1) == {"a": "edited"}
    assert kibana.actions(pack(rule("a")), "--apply") == {"a": "change"}
    assert kibana.actions(pack(rule("a", level="high")), "--apply") == {"a": "change"}
    assert (only(kibana)["actions"], only(kibana)["meta"]["from"]) == ([{"id": "pager"}], "5m")


def test_what_patch_cannot_do_is_refused(kibana, pack):
    kibana.steps(pack(rule("a")), "--apply")
    assert "another type" in kibana.steps(pack(DERIVED), "--apply", code=1)["a"]["reason"]
    assert "cannot remove" in kibana.steps(pack(rule("a")), "--apply", "--suppress", "none", code=1)["a"]["reason"]
    del only(kibana)["alert_suppression"]
    assert kibana.steps(pack(rule("a")), "--apply", "--suppress", "none")["a"]["outcome"] == "applied"


@pytest.mark.parametrize(
    "reply", [Reply(200, {"total": 2, "data": []}), Reply(200, b"<html>"), Reply(302, headers={"Location": "/login"})]
)
def test_a_short_listing_or_a_login_page_stops_the_run(kibana, pack, reply):
    kibana.server.misbehave(".*/_find", reply)
    assert kibana.deploy(pack(rule("a")), "--apply") == 3
    assert kibana.store == {}


def test_the_mapping_is_read_from_elasticsearch(kibana, pack):
    def product(body):
        return lambda request: Reply(200, body(request), {"X-Elastic-Product": "Elasticsearch"})

    def found(request):
        counts = {name: {"doc_count": 9} for name in request.json["aggs"]}
        return {"timed_out": False, "_shards": shards, "hits": {"total": {"value": 9}}, "aggregations": counts}

    shards = {"total": 1, "successful": 1, "failed": 0}
    kinds = {"@timestamp": "date", "src_ip": "ip", "dest_port": "long", "bytes": "keyword"}
    mapped = {name: {kind: {"aggregatable": True}} for name, kind in kinds.items()}
    kibana.server.route("GET", "/main/_field_caps", product(lambda request: {"fields": mapped}))
    kibana.server.route("POST", "/main/_search", product(found))
    steps = kibana.steps(pack(rule("a"), rule("b", {"bytes|gt": 50})), "--apply", checks=True, code=1)
    assert steps["a"]["outcome"] == "applied"
    assert "bytes is mapped as keyword" in steps["b"]["reason"]


def test_opensearch_and_a_missing_kibana_are_refused_before_any_request(kibana, pack):
    del kibana.profile["kibana_url"]
    assert kibana.deploy(pack(rule("a"))) == 2
    assert "kibana_url" in kibana.err
    kibana.profile["type"] = "opensearch"
    assert kibana.deploy(pack(rule("a"))) == 2
    assert "detection engine" in kibana.err
    assert kibana.server.requests == []
