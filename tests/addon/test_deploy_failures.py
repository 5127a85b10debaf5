import copy
from dataclasses import replace

import pytest

from connectors import retry
from tests.addon.sites import rule, stand_in
from tests.standins.server import Reply, closed_port, cut

A, B, C, NEW_A = rule("a"), rule("b", {"bytes|gt": 5}), rule("c", {"transport": "udp"}), rule("a", {"dest_port": 23})
FAULTS = {"answer lost": cut(0), "answer cut": cut(0.5), "busy": Reply(503), "broken": Reply(500)}


def state(site):
    rules = {key: {name: value for name, value in one.items() if name != "id"} for key, one in site.store.items()}
    return copy.deepcopy((rules, site.saved.macros if hasattr(site, "saved") else None))


def writes(site):
    return [one for one in site.server.requests if one.method != "GET" and "/search/v2/" not in one.path]


def on_writes(fault):
    return lambda request, answer: answer() if request.method == "GET" else fault(request, answer)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_at_any_request_is_mended_by_running_again(either, pack, fault):
    either.steps(pack(A, B), "--apply", "--enable")
    stores = [either.store, *([either.saved.macros] if hasattr(either, "saved") else [])]
    start, new = copy.deepcopy(stores), pack(NEW_A, C)
    either.server.requests.clear()
    either.steps(new, "--apply", "--enable")
    requests, wanted = len(either.server.requests), state(either)
    assert requests >= 9
    for place in range(requests):
        for store, content in zip(stores, copy.deepcopy(start), strict=True):
            store.clear()
            store.update(content)
        either.server.misbehave(".*", FAULTS[fault], after=place)
        # A 404 or 409 whose body is cut still says all that is needed.
        assert either.deploy(new, "--apply", "--enable") == 3 or state(either) == wanted, place
        assert len(either.enabled()) >= 2, "the old rule was disabled before its successor ran"
        either.steps(new, "--apply", "--enable")
        assert state(either) == wanted, place
    either.server.requests.clear()
    either.steps(new, "--apply", "--enable")
    assert writes(either) == []


def test_a_create_whose_answer_is_lost_is_retried_without_a_twin(either, pack, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0)
    either.profile["retries"] = 1
    seen = set()

    def first_of_each(request, answer):
        new = request.body not in seen
        seen.add(request.body)
        return replace(answer(), sent_share=0) if new else answer()

    either.server.misbehave(".*", on_writes(first_of_each), times=99)
    assert either.steps(pack(A), "--apply")["a"]["outcome"] == "applied"
    assert len(either.store) == 1


def test_one_rejected_rule_does_not_stop_the_others(either, pack):
    def forbid(request, answer):
        return Reply(403, {"message": "no"}) if b"Rule+a" in request.body or b"Rule a" in request.body else answer()

    either.server.misbehave(".*", forbid, times=99)
    steps = either.steps(pack(A, B), "--apply", code=3)
    assert (steps["a"]["outcome"], steps["b"]["outcome"]) == ("failed", "applied")
    assert "does not permit" in steps["a"]["reason"]


def test_a_write_that_is_accepted_but_not_kept_fails(either, pack):
    either.steps(pack(A), "--apply")
    either.server.misbehave(".*/(searches/.*|rules)", on_writes(lambda request, answer: Reply(200, {})), times=99)
    assert "reads back something else" in either.steps(pack(NEW_A), "--apply", code=3)["a"]["reason"]


def test_an_edit_between_plan_and_write_is_kept(either, pack):
    either.steps(pack(A), "--apply")
    (stored,) = either.store.values()

    def edit_after(request, answer):
        reply = answer()
        reply = replace(reply, body=reply.payload)
        stored["description"] = "Just edited"
        return reply

    either.server.misbehave(".*/(searches|_find)", edit_after)
    assert either.actions(pack(NEW_A), "--apply", code=1) == {"a": "edited"}
    assert stored["description"] == "Just edited"


def test_a_broken_file_disables_nothing(either, pack):
    either.steps(pack(A, B), "--apply", "--enable")
    assert either.actions(pack(NEW_A, "title: [broken"), "--apply", code=1) == {"a": "change", None: "refused"}
    assert either.actions(pack(A, rule("b", {"time|hour": 3})), "--apply", code=1) == {"a": "change", "b": "refused"}
    impossible = rule("d", {"time|hour": 3})
    assert either.actions(pack(impossible), "--apply", code=1) == {"d": "refused"}
    assert len(either.enabled()) == 2
    assert either.actions(pack(A, impossible), code=1)["b"] == "disable"
    assert "goes unseen" in either.err


def test_a_folders_name_is_believed_only_with_evidence(either, pack):
    either.steps(pack(A, B, folder="flows"), "--apply", "--enable", named=False)
    before = state(either)
    assert either.deploy(pack(C, folder="flows"), "--apply", named=False) == 2
    assert "no rule in common" in either.err
    assert either.deploy(pack(A, folder="flows.old"), "--apply", named=False) == 2
    assert "--name flows" in either.err
    assert either.deploy(pack(A, folder="flows") / "rules" / "0.yml", "--apply", named=False) == 2
    assert state(either) == before
    assert either.actions(pack(A, folder="Flows"), named=False) == {"a": "unchanged", "b": "disable"}


@pytest.mark.parametrize("budget", ["unverified", "exceeded", None])
def test_enabling_needs_a_verified_budget(either, pack, budget):
    assert either.deploy(pack(A, budget=budget), "--apply", "--enable") == 2
    assert "--allow-unverified" in either.err
    assert either.store == {}
    either.steps(pack(A, budget=budget), "--apply", "--enable", "--allow-unverified")
    assert len(either.enabled()) == 1


def test_a_server_that_is_away_or_refuses_exits_with_3(either, pack, monkeypatch):
    monkeypatch.setenv("SITE_SECRET", "stale-secret")
    assert either.deploy(pack(A)) == 3
    assert "credentials" in either.err
    assert "stale-secret" not in either.err
    either.profile |= dict.fromkeys(either.profile.keys() & {"url", "kibana_url"}, f"http://127.0.0.1:{closed_port()}")
    assert either.deploy(pack(A)) == 3


@pytest.mark.parametrize("product", ["splunk", "kibana"])
def test_certificates_are_verified(product, pack, tmp_path, monkeypatch, capsys):
    with stand_in(product, tmp_path, monkeypatch, capsys, tls=True) as site:
        assert site.deploy(pack(A), "--apply") == 0
        del site.profile["ca_file"]
        assert site.deploy(pack(A)) == 3
        assert "not trusted" in site.err


@pytest.mark.parametrize(
    "options", [["--every", "7m"], ["--lag", "90s"], ["--out", "x.conf"], ["--name", "A:b"], ["--index", "a b"]]
)
def test_bad_options_change_nothing(splunk, pack, options):
    assert splunk.deploy(pack(A), "--apply", *options, named=False) == 2
    assert writes(splunk) == []


def test_the_text_shows_the_diff_and_cannot_steer_the_terminal(either, pack):
    either.steps(pack(A), "--apply")
    assert either.deploy(pack(NEW_A, rule("b", title="Red\x1b[31m"))) == 0
    lines = [line.strip() for line in either.out.splitlines()]
    assert [line[0] for line in lines if line.startswith(("- ", "+ "))][:2] == ["-", "+"]
    assert "create    Red\\x1b[31m (disabled)" in lines
    assert lines[-1] == "1 change, 1 create. Nothing was changed: add --apply to do this."
