"""The unpacked app's action and sweep, run as splunkd runs them."""

import csv
import gzip
import json
import sys

from tests.addon.installed_app import SESSION
from tests.standins.server import Reply
from tests.standins.splunk import EXPORT

SID = "scheduler__admin__search__RMD5ab_at_1700000000_7"


def act(app, desk, rows, configuration=None, payload=None, **how):
    results = desk.site.folder / "results.csv.gz"
    with gzip.open(results, "wt", newline="") as file:
        writer = csv.DictWriter(file, [column for name in rows[0] for column in (name, f"__mv_{name}")])
        writer.writeheader()
        writer.writerows(rows)
    desk.server.sessions.add(SESSION)
    sent = {"server_uri": desk.server.url, "session_key": SESSION, "sid": SID, "search_name": "IDS - Rule"}
    sent |= {"results_file": str(results), "result": rows[0], "app": "search", "owner": "admin"}
    sent["configuration"] = {"model": "", "index": "", "schema": "", "wait": "120", **(configuration or {})}
    done = app.run("rulegen_explain_notable.py", "--execute", stdin=json.dumps(sent | (payload or {})).encode(), **how)
    return done.returncode, done.stderr.decode()


def test_the_sweep_and_the_action_give_the_librarys_explanations_once(app, python, splunk, flows):
    splunk.upload()
    splunk.index(*flows)
    ids = [splunk.pointing_at(flows[0]), splunk.carrying(flows[1])]
    chosen = [{"_time": flows[0]["ts"], "event_id": ids[0], "orig_sid": "9.1", "orig_rid": "4"}]
    code, said = act(app, splunk, chosen, payload={"search_name": ""}, python=python)
    assert code == 0 and said.startswith("INFO sendmodaction - "), said
    assert all(pair in said for pair in ('action_status="success"', 'action_mode="adhoc"', 'orig_rid="4"'))
    assert 'action_status="success"' in app.log("rulegen_explain_notable_modalert")

    answer = app.search("rulegensweep", [], splunk.server, python=python)
    assert [(row["event_id"], row["outcome"]) for row in answer.rows] == [(ids[0], "already noted"), (ids[1], "noted")]
    assert splunk.explains(ids[0], flows[0]) and splunk.explains(ids[1], flows[1])
    assert answer.settings["generating"] and not answer.messages
    assert splunk.storage.collections["rulegen_state"]["last_sweep"]["status"] == "ok"


def test_a_searchs_action_waits_for_each_rows_notable(app, es8, flows):
    es8.upload()
    ids = []

    def index_them_late(request, answer):
        reply = answer()
        ids.extend(es8.carrying(flows[rid], orig_sid=SID, orig_rid=rid) for rid in range(2))
        return reply

    other = es8.carrying(flows[0], orig_sid="another", orig_rid=0)
    es8.server.misbehave(EXPORT, index_them_late)
    code, said = act(app, es8, [{"event_id": "4625", "text": 'a "b"\nc\0' + "x" * 200_000}, {"event_id": "4625"}])
    assert code == 0 and all(map(es8.explains, ids, flows)) and len(ids) == 2, said
    assert es8.alerts.written(other) == []


def test_an_action_for_one_result_takes_that_results_notable(app, es7, flows):
    es7.upload()
    ids = [es7.carrying(flows[rid], orig_sid=SID, orig_rid=rid) for rid in range(2)]
    assert act(app, es7, [{"src": "a"}, {"src": "b"}], payload={"result_id": 1})[0] == 0
    assert es7.alerts.written(ids[0]) == [] and es7.explains(ids[1], flows[1])


def test_the_action_comments_on_no_id_that_does_not_exist(app, es7, flows):
    es7.upload()
    code, said = act(app, es7, [es7.event(flows[0]) | {"event_id": "AB@@notable@@ff"}])
    assert code == 2 and said.startswith("ERROR ") and "cannot be found" in said and not es7.alerts.comments


def test_a_missing_model_or_numpy_and_an_outage_are_reported(app, es8, flows):
    code, said = act(app, es8, [{"src": "a"}], {"model": "absent"})
    assert code == 2 and "no model named absent" in said and "Traceback" not in said
    es8.upload()
    answer = app.search("rulegensweep", [], es8.server, python=sys.executable, flags=["-S"])
    assert "Scientific Computing" in answer.messages[0][1]
    es8.server.misbehave(EXPORT, Reply(400))
    answer = app.search("rulegensweep", ["model=lab", "index=main", "schema=cim", "since=2d"], es8.server)
    health = es8.storage.collections["rulegen_state"]["last_sweep"]
    assert answer.messages == [["ERROR", health["error"]]] and health["status"] == "failed"
