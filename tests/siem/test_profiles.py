"""Profiles, addresses, and what a new user is told."""

import subprocess
import sys
from pathlib import Path

import pytest

from rulegen.core.errors import BadInput
from rulegen.data.read import read_events
from rulegen.siem.check import check_profile
from rulegen.siem.profiles import config_path, load_profile
from tests.siem.labs import write_profile
from tests.sigma_examples import sigma
from tests.standins.server import Reply, StandIn, closed_port, stall

SECRET = "s3cret-Value"
URL = "https://siem.invalid:8089"  # only ever parsed
TYPES = ["splunk", "elasticsearch", "opensearch"]


def test_secrets_come_from_the_environment_or_a_file(tmp_path, monkeypatch):
    (tmp_path / "hec").write_text(f"{SECRET}\r\n")
    write_profile(type="splunk", url=f"{URL}/", token_env="LAB_TOKEN", hec_token_file="hec")
    profile = load_profile("lab")
    with pytest.raises(BadInput, match=r"LAB_TOKEN.*not set"):
        profile.secret("token")
    monkeypatch.setenv("LAB_TOKEN", SECRET)
    assert [profile.secret(kind) for kind in ("token", "hec_token", "password")] == [SECRET, SECRET, None]
    assert (profile.url, profile.time_field) == (URL, "_time") and SECRET not in repr(profile)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"token": SECRET}, "does not belong"),
        ({"token_env": SECRET}, "not set"),
        ({"token_file": SECRET}, "cannot be read"),
        ({"verify": False}, "`verify` is not known"),
        ({"url": f"https://me:{SECRET}@siem.invalid"}, "no user, password"),
        ({"url": "siem.invalid:8089"}, "https://HOST:PORT"),
        ({"url": "http://siem.invalid", "token_env": "A"}, "plain http"),
        ({"url": None}, "needs a `url`"),
        ({"api_key_env": "A"}, "either its token or its password"),
        ({"password_env": "A"}, "`user` goes with"),
        ({"ca_file": "absent.pem"}, "`ca_file` cannot be used"),
        ({"timeout": "long"}, "number of seconds"),
    ],
)
def test_a_bad_profile_is_explained_without_its_secret(entry, cause):
    write_profile(**{"type": "splunk", "url": URL, **entry})
    with pytest.raises(BadInput, match=cause) as caught:
        load_profile("lab").secret("token")
    assert SECRET not in str(caught.value)


def test_a_missing_or_broken_file_is_explained(run):
    assert "RULEGEN_CONFIG" in run("profile", "check", "lab")[2]
    config_path().write_text(f"profiles:\n  lab: {{token: {SECRET}: x}}\n")
    code, _, error = run("profile", "check", "lab")
    assert code == 2 and "line 2" in error and SECRET not in error


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("lab", "No index"),
        ("other/net", "It has: lab"),
        ("lab/net?sine=7d", "unknown, empty or repeated"),
        ("lab/net?since=yesterday", "not a time"),
        ("lab/net?since=1d&until=7d", "Check their order"),
        ("lab/net?sample=10", "not a share"),
        ('lab/net" | stats count', "not an index name"),
    ],
)
def test_a_bad_source_sends_nothing(splunk, rest, cause):
    with pytest.raises(BadInput, match=cause):
        read_events(f"siem://{rest}")
    assert not splunk.server.requests


def failure(kind, url, **entry):
    write_profile(type=kind, url=url, **entry)
    *_, last = check_profile("lab").steps
    assert last.outcome == "failed" and SECRET not in last.detail
    return f"{last.name}: {last.detail}"


@pytest.mark.parametrize("kind", TYPES)
def test_the_check_names_the_part_that_is_wrong(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_SECRET", SECRET)
    login = {"token_env" if kind == "splunk" else "api_key_env": "LAB_SECRET"}
    assert failure(kind, f"https://127.0.0.1:{closed_port()}").startswith("address: ")
    with StandIn(tmp_path) as server, StandIn(tmp_path, "other.invalid") as misnamed, StandIn() as plain:
        assert "certificate: " in failure(kind, server.url, **login)
        assert "certificate: " in failure(kind, misnamed.url, ca_file=misnamed.ca_file, **login)
        assert not server.requests and not misnamed.requests
        plain.misbehave(".*", Reply(200, b"<html>Sign in</html>", {"Content-Type": "text/html"}))
        assert "Check the port" in failure(kind, plain.url)
        plain.misbehave(".*", stall(0.5))
        assert "timed out" in failure(kind, plain.url, timeout=0.1)
        server.misbehave(".*", Reply(401, {"error": f"unknown key {SECRET}"}))
        assert "credentials: " in failure(kind, server.url, ca_file=server.ca_file, **login)
        server.misbehave(".*", Reply(403, {"error": {"reason": "lacks [read]"}}), times=2)
        assert "reading: " in failure(kind, server.url, ca_file=server.ca_file, index="net", **login)


def test_the_check_tries_the_collector_and_the_version(splunk, monkeypatch, run):
    monkeypatch.setenv("LAB_HEC", "old")
    code, said, _ = run("profile", "check", "lab")
    assert code == 3 and "does not accept the HEC token" in said
    splunk.server.version = "8.2.6"
    assert "9.0.2 or later" in run("profile", "check", "lab")[1]


def test_the_check_tries_kibana():
    with StandIn() as server:
        server.route("GET", "/", lambda request: {"version": {"number": "3.5.0", "distribution": "opensearch"}})
        server.route("GET", "/s/soc/api/detection_engine/rules/_find", lambda request: Reply(403, {"message": "no"}))
        assert failure("opensearch", server.url, kibana_url=server.url, space="soc").startswith("kibana: ")


@pytest.mark.parametrize("kind", TYPES)
def test_an_unreachable_siem_is_one_line_and_exit_code_3(kind, run, tmp_path):
    write_profile(type=kind, url=f"http://127.0.0.1:{closed_port()}", index="net")
    code, _, error = run("pull", "lab", "--out", tmp_path / "out.csv")
    assert code == 3 and "Connection refused" in error and error.count("\n") == 1
    assert not (tmp_path / "out.csv").exists()


def test_files_are_read_without_any_client(tmp_path):
    (tmp_path / "rule.yml").write_text(sigma({"a": 1}))
    (tmp_path / "events.csv").write_text("a,b\n1,2\n")
    script = f"""
import sys, rulegen.cli.main, rulegen.learning.learn
assert rulegen.cli.main.main(["backtest", {str(tmp_path / "rule.yml")!r}, {str(tmp_path / "events.csv")!r}]) == 0
assert not {{"splunklib", "elasticsearch", "opensearchpy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
