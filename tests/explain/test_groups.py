import json

import numpy as np
import pytest

from rulegen.core.errors import BadInput
from rulegen.core.features import Feature
from rulegen.core.schemas import load_schema
from rulegen.explain.groups import correlation_groups, membership, read_groups, schema_groups


def numbers(*names):
    return [Feature(name, "number") for name in names]


def test_the_schemas_groups_overlap():
    features = numbers("orig_bytes", "resp_bytes", "orig_pkts", "duration", "proto", "conn_state", "our_own")
    assert schema_groups(features, load_schema("zeek-conn")) == {
        "client side": ["orig_bytes", "orig_pkts"],
        "server side": ["resp_bytes"],
        "size": ["orig_bytes", "resp_bytes"],
        "packet counts": ["orig_pkts"],
        "timing": ["duration"],
        "flags": ["conn_state"],
        "protocol": ["proto"],
    }
    assert schema_groups(features, None) == {}


def test_correlation_follows_ranks_and_leaves_out_codes_and_constants():
    x, y, z = np.random.default_rng(0).normal(size=(3, 300))
    reference = np.column_stack([x, y, np.exp(9 * x), z, np.where(z > 2, np.nan, -y), np.ones(300), x > 0])
    groups = correlation_groups(reference, [*numbers(*"abcdef"), Feature("port", "code", (22, 80))])
    assert json.loads(json.dumps(groups)) == {"a and related": ["a", "c"], "b and related": ["b", "e"]}
    assert correlation_groups(reference[:, :1], [Feature("port", "code")]) == {}


def test_a_feature_in_no_group_stands_alone_and_twin_groups_count_once():
    names, matrix = membership({"first": ["a", "b"], "c": ["b", "a"], "empty": []}, ["a", "b", "c"])
    assert (names, matrix.tolist()) == (["c", "c alone"], [[1, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_may_spell_fields_as_the_source_does(tmp_path, encoding):
    (tmp_path / "groups.json").write_text('{"débit": ["Flow Bytes/s", "b"]}', encoding=encoding)
    assert read_groups(tmp_path / "groups.json", numbers("Flow_Bytes_s", "b")) == {"débit": ["Flow_Bytes_s", "b"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "cannot be read as JSON"), ('{"g": "a"}', "list of fields"), ('{"g": ["z"]}', "'g' names 'z'")],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "groups.json").write_text(text)
    with pytest.raises(BadInput, match=rf"groups\.json.*{message}"):
        read_groups(tmp_path / "groups.json", numbers("a"))
