import uuid

import numpy as np
import pytest

from rulegen.core.errors import BadInput
from rulegen.core.features import Feature
from rulegen.core.schemas import load_schema, recognise
from rulegen.core.table import Table
from rulegen.data.columns import to_table
from rulegen.data.fields.guard import choose_fields
from rulegen.data.labels.classes import Labeller
from rulegen.data.read import read_events
from rulegen.data.simulator import simulate
from tests.data.made_up import table_of
from tests.public_data import public

N = 600
rng = np.random.default_rng(0)
ATTACK = rng.random(N) < 0.3
SMALL = rng.integers(2, 40, N)
COIN = rng.integers(0, 2, N)
FLOWS = to_table(simulate(3000))


def choose(table, **options):
    return choose_fields(table, Labeller("label").cases(table), recognise(table.columns), label="label", **options)


def feature_of(name, values):
    choice = beside_a_measure(name, values)
    return next(feature for feature in choice.features if choice.source_names[feature.name] == name)


def beside_a_measure(name, values, **options):
    return choose(table_of({"size": rng.random(N), name: values, "label": ATTACK}), **options)


def test_zeek_flows_keep_their_behaviour_only():
    choice = choose(FLOWS)
    assert set(choice.left_out) == {"ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "history", "label"}
    assert Feature("proto", "code", ("icmp", "tcp", "udp")) in choice.features


def test_a_column_that_its_name_rules_out_is_never_read():
    columns = {"size": FLOWS.columns["duration"], "label": FLOWS.columns["label"]}
    unreadable = dict.fromkeys(("uid", "SessionID", "src_ip", "Timestamp"))
    assert set(choose(Table(FLOWS.rows, columns | unreadable)).left_out) == {"label", *unreadable}


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        *[(name, SMALL, "identifier") for name in ("srcport", "Source Port", "sport", "dstIP", "tcp.seq", "user_name")],
        *[(name, SMALL, "label") for name in ("attack_cat", "type", "Category", "class", "detailed-label")],
        ("hour", SMALL, "time"),
        ("sensor_id", SMALL, "collector"),
        ("vm_id", COIN, "identifier"),
        ("x", [f"10.0.0.{n}" for n in SMALL], "addresses"),
        ("x", [f"fe80::{n:x}" for n in SMALL], "addresses"),
        ("x", [f"00:11:22:33:44:{n:02x}" for n in SMALL], "MAC"),
        ("x", [str(uuid.UUID(int=int(n))) for n in SMALL], "GUIDs"),
        ("x", [f"ab{n:030x}" for n in SMALL], "hashes"),
        ("x", [f"2024-01-02T03:04:{n:02}Z" for n in SMALL], "times"),
        ("x", 1.7e12 + SMALL, "times"),
        ("x", np.arange(N), "row counter"),
        ("x", rng.permutation(N), "comes twice"),
        ("x", rng.integers(0, 2**32, N) * COIN, "sequence numbers"),
        ("x", [f"k{n}" for n in range(N)], "own value"),
        ("x", [[1, 2]] * N, "several values"),
        ("x", ["same"] * N, "constant"),
        ("x", np.where(ATTACK, SMALL, 0), "suspected"),
        ("x", [f"stage{n % 3}" if bad else None for n, bad in zip(SMALL, ATTACK, strict=True)], "suspected"),
        ("x", np.where(ATTACK, "evil", np.where(COIN, "Benign-web", "Benign-dns")), "name the benign"),
        ("x", ~ATTACK, "copies the label"),
    ],
)
def test_leaks_are_left_out(name, values, reason):
    assert reason in beside_a_measure(name, values).left_out[name]


def test_many_suspects_share_one_note():
    suspects = {f"x{at}": np.where(ATTACK, SMALL + at, 0) for at in range(6)}
    found = choose(table_of({"label": np.where(ATTACK, "attack", "benign"), "size": SMALL, **suspects}))
    assert all("suspected" in found.left_out[name] for name in suspects)
    (note,) = (one for one in found.notes if "suspected" in one)
    assert "x0, x1, x2, x3 and 2 more" in note


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        *[(name, SMALL, "number") for name in ("dst_host_count", "response_time", "ct_src_dport_ltm", "num_users")],
        *[(name, SMALL, "code") for name in ("dport", "Destination Port", "protocol", "icmp_type", "EventID", "mask")],
        *[(name, COIN, "flag") for name in ("TelephonyManager.getDeviceId", "SET_TIME", "findClass")],
        ("x", COIN * ATTACK, "flag"),
        ("x", rng.integers(0, 10**7, N), "number"),
        ("x", ["oops" if row == 5 else str(n) for row, n in enumerate(SMALL)], "number"),
        ("x", np.where(COIN, "red", "blue"), "code"),
        ("dst_port", np.where(ATTACK, SMALL, 443), "code"),
    ],
)
def test_real_features_are_kept(name, values, kind):
    assert feature_of(name, values).kind == kind


def test_levels_are_spelled_as_in_the_data():
    assert feature_of("x", np.where(COIN, "Yes", "No")).levels == ("No", "Yes")
    assert repr(feature_of("port", np.where(COIN, 80.0, 22.0)).levels) == "(22, 80)"
    assert len(feature_of("x", rng.choice(["tcp", "TCP", "udp"], N)).levels) == 2


def test_a_rare_class_keeps_its_port_among_many():
    ports = [*np.repeat(np.arange(1000, 1400), 10), 6667, 6667, 6667]
    (feature,) = choose(table_of({"dst_port": ports, "label": [0] * 4000 + [1] * 3})).features
    assert len(feature.levels) == 250 and 6667 in feature.levels


def test_use_and_ignore_override_the_guard():
    choice = choose(FLOWS, use=["HISTORY", "orig_pkts", "l*"], ignore=["*_pkts"], barred={"proto": "made the labels"})
    assert {"history", "orig_pkts"} <= set(choice.source_names)
    assert choice.left_out.items() >= {("resp_pkts", "left out by --ignore"), ("proto", "made the labels")}
    assert choice.left_out["label"] == "the label"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"use": ["Label"]}, "that is the label"),
        ({"ignore": ["durration"]}, "matches no field. Did you mean 'duration'"),
        ({"use": ["ts"], "ignore": ["ts"]}, "both"),
        ({"ignore": ["*"]}, "No field is left"),
    ],
)
def test_faulty_options_are_refused(options, cause):
    with pytest.raises(BadInput, match=cause):
        choose(FLOWS, **options)


def test_a_target_limits_fields_and_levels():
    cim = load_schema("cim")
    assert {"conn_state", "orig_bytes"} <= set(choose(FLOWS, target=cim).left_out)
    columns = {
        "Protocol": rng.choice([0, 6, 17], N),
        "Tot Fwd Pkts": COIN,
        "Total Fwd Packets": COIN,
        "Idle Max": SMALL,
    }
    choice = choose(table_of(columns | {"label": ATTACK}), target=cim)
    assert choice.features == (Feature("Protocol", "code", (6, 17)), Feature("Tot_Fwd_Pkts", "number"))
    assert choice.source_names["Tot_Fwd_Pkts"] == "Tot Fwd Pkts"


@pytest.mark.parametrize(("name", "values"), [("x", SMALL + 100 * ATTACK), ("port", np.where(ATTACK, 4444, SMALL))])
def test_a_field_that_separates_a_class_is_pointed_out(name, values):
    (note,) = beside_a_measure(name, values).notes
    assert note.startswith(f"{name} alone separates attack")
    assert beside_a_measure(name, SMALL).notes == []


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("cicids-ddos", set()),
        ("drebin", set()),
        ("nsl-kdd", set()),
        ("ton-iot", set()),
        ("unsw-nb15", {"stcpb", "dtcpb"}),
    ],
)
def test_public_tasks_lose_no_real_feature(task, expected):
    left_out = choose(read_events([public(f"tasks/{task}/train.csv.gz")]).table).left_out
    assert {name for name, reason in left_out.items() if reason not in ("constant", "the label")} == expected
