"""A pack of points with a model, in the app and in `enrich`."""

import shutil
import tarfile
import time

import pytest

from addon.app.build import build_app
from addon.deploy.compiled import SIGNAL_ID
from rulegen.data.simulator import simulate
from rulegen.rules.sigma.points import points_text
from tests.addon.test_app_deploy import fire, in_cim, site  # noqa: F401
from tests.enrich.desks import KEY, Desk, as_flows
from tests.sigma_examples import sigma

SIGNALS = {"unanswered": ({"resp_pkts": 0}, 5), "few": ({"orig_pkts|lt": 4}, 4)}
WINDOW = {"group_by": ["id.orig_h"], "seconds": 600}


@pytest.fixture
def points_pack(learned_pack, tmp_path):
    def write(**window):
        folder = shutil.copytree(learned_pack, tmp_path / "points", ignore=shutil.ignore_patterns("rules", "derived"))
        (folder / "signals").mkdir()
        for name, (selection, _) in SIGNALS.items():
            (folder / "signals" / f"{name}.yml").write_text(sigma(selection, top={"title": name}))
        points = {name: worth for name, (_, worth) in SIGNALS.items()}
        (folder / "points.yml").write_text(points_text({"title": "Scan", "id": "sum"}, points, 8, **window))
        return folder

    return write


@pytest.fixture(scope="module")
def scan():
    return simulate(1000, 1).to_pandas().query("label != 'benign' and resp_pkts == 0 and orig_pkts < 4").head(1)


@pytest.mark.parametrize("window", [{}, WINDOW], ids=["event", "window"])
def test_the_finding_is_explained_by_its_sum(site, points_pack, scan, window):  # noqa: F811
    assert site.push(points_pack(**window), "--apply", "--enable", "--allow-unverified") == 0, site.err
    (finding,) = [row for row in fire(site, in_cim(scan)) if "rulegen_summary" in row]
    assert not finding["rulegen_error"]
    assert "9 points" in finding["rulegen_summary"] and "threshold of 8" in finding["rulegen_summary"]
    assert "(+5 for 'unanswered', +4 for 'few')" in finding["rulegen_summary"]


def test_a_signal_on_an_events_own_risk_score_is_explained_from_that(site, points_pack, scan):  # noqa: F811
    folder = points_pack()
    (folder / "signals" / "few.yml").write_text(sigma({"risk_score|gt": 50}, top={"title": "few"}))
    del site.profile["schema"]
    assert site.push(folder, "--apply", "--enable", "--allow-unverified") == 0, site.err
    (finding,) = fire(site, scan.drop(columns="ts").assign(risk_score=70).to_dict("records"))
    assert "(+5 for 'unanswered', +4 for 'few')" in finding["rulegen_summary"] and finding["risk_score"] == "9"


def test_the_app_deploys_an_uploaded_pack_as_risk_only(site, app, points_pack):  # noqa: F811
    assert site.push(points_pack(**WINDOW), "--apply", "--enable", "--allow-unverified") == 0, site.err
    rows = app.search("rulegendeploy", ["pack=flows", "risk_only=true", "apply=true"], site.server).rows
    assert [row["action"] for row in rows] == ["unchanged", "unchanged", "disable"]
    assert [one["actions"] for one in site.store.values() if one["disabled"] == "0"] == ["risk", "risk"]


def test_a_built_app_has_the_risk_rules_and_one_finding_and_needs_no_model(app_archive, points_pack, tmp_path):
    folder = points_pack(**WINDOW)
    (folder / "model.npz").unlink()
    (folder / "pack.yml").write_text("format: 3\nschema: zeek-conn\n")
    built = build_app(tmp_path / "app.tgz", folder, schema="cim")
    with tarfile.open(built.path) as archive:
        text = archive.extractfile("rulegen/default/savedsearches.conf").read().decode()
    assert (built.rules, text.count("action.risk = 1"), text.count("action.notable = 1")) == (3, 2, 1)


def test_enrich_notes_the_sum_and_passes_over_its_signals(kibana, points_pack, scan, monkeypatch):
    monkeypatch.setenv("RULEGEN_SITE_KEY", KEY)
    desk, (flow,) = Desk(kibana, points_pack(**WINDOW), None), as_flows(scan, int(time.time()) - 600)
    fields = {"points": 9, "rulegen_signals": ["+4 few", "+5 unanswered"]}
    total = desk.alerts.add({"kibana.alert.rule.rule_id": "rulegen:flows:sum", **fields}, time.time() - 300)
    signal = desk.carrying(flow, time.time() - 300, **{"kibana.alert.rule.rule_id": f"rulegen:flows:sum{SIGNAL_ID}few"})
    desk.enrich()
    assert "9 points" in desk.note(total) and "+5 for 'unanswered'" in desk.note(total)
    assert not desk.alerts.written(signal)
