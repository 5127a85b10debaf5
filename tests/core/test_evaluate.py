import base64
import itertools
from fnmatch import fnmatchcase

import pytest

from rulegen.core.conditions import And, Compare, Not, OneOf, Wildcard
from rulegen.core.evaluate import evaluate, evaluate_all
from rulegen.core.text_tests import pattern_test
from tests.sigma_examples import rows_hit, sigma, table

ENCODED = [base64.b64encode(b"x" * shift + "whoami".encode("utf-16le") + b"tail").decode() for shift in range(3)]


@pytest.mark.parametrize(
    ("selection", "values", "expected"),
    [
        ({"f": 80}, ["80", "80.0", "080x", None, "0x50"], [0, 1, 4]),
        ({"f": "80"}, [80, 8, None], [0]),
        ({"f|gt": 50}, ["9", "100", "many", "inf", None], [1]),
        ({"f|startswith": "44"}, [443, 80, 44.5, None], [0, 2]),
        ({"f": True}, ["T", "F", "TRUE", "yes", None], [0, 2]),
        ({"f": False}, [True, False, None], [1]),
        ({"f": "T"}, [True, False, None], [0]),
        ({"f": list("abcdeg")}, list("aBcdegh"), [0, 1, 2, 3, 4, 5]),
        ({"f": [1, 2, 3, 4, 5]}, [5, 6, None], [0]),
        ({"f": ""}, ["", "x", None], [0]),
        ({"f": None}, ["", "x", None], [2]),
        ({"f": "*"}, ["", "x", None], [0, 1]),
        ({"f": "a\\*"}, ["a*", "ab"], [0]),
        ({"f": "b"}, [["a", "B"], ["c"], [], None], [0]),
        ({"f|gt": 5, "f|lt": 3}, [[1, 9], [4], None], [0]),
        ({"f|exists": False}, [["a"], [], None], [1, 2]),
        ({"f|contains|all": ["a", "b"]}, ["ab", "a", "BA"], [0, 2]),
        ({"f|contains|cased": "Ab"}, ["xAb", "xab"], [0]),
        ({"f|windash|contains": " -enc"}, ["p /enc", "p \u2013ENC", "p enc"], [0, 1]),
        ({"f|base64": "hi"}, ["aGk=", "hi"], [0]),
        ({"f|utf16le|base64offset|contains": "whoami"}, [*ENCODED, "whoami"], [0, 1, 2]),
        ({"f|re": "b.c"}, ["abxcd", "aBxcd", "b\nc"], [0]),
        ({"f|re|i|s": "b.c"}, ["abxcd", "aBxcd", "b\nc"], [0, 1, 2]),
        ({"f|re|m": "^b$"}, ["a\nb", "ab"], [0]),
        ({"f|cidr": ["10.0.0.0/8", "fe80::/10"]}, ["10.9.9.9", "100.1.1.1", "FE80::1", "host", None], [0, 2]),
        ({"f|hour|gte": 22}, ["2024-03-01T23:30:00Z", "2024-03-01T23:30:00+05:00", "soon"], [0]),
        ({"f|year": 1971}, [366 * 86400, 0, None], [0]),
    ],
)
def test_what_a_test_means(selection, values, expected):
    events = table(f=values)
    assert rows_hit(sigma(selection), events) == expected
    assert rows_hit(sigma(selection, "not selection"), events) == sorted(set(range(len(values))) - set(expected))


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("a|fieldref", [0]),
        ("a|fieldref|startswith", [0, 1]),
        ("a|fieldref|endswith", [0, 2]),
        ("a|fieldref|contains", [0, 1, 2]),
    ],
)
@pytest.mark.parametrize("a", [["Bob", "bobby", "jimbob", None, "x"], [["Bob"], ["x", "bobby"], ["jimbob"], [], ["x"]]])
def test_one_field_against_another(key, a, expected):
    assert rows_hit(sigma({key: "b"}), table(a=a, b=["bob", "bob", "BOB", None, None])) == expected


def test_keywords_look_in_every_field():
    events = table(a=["run MimiKatz", "x", None, "y"], b=[None, None, ["a", "mimikatz"], ["b"]], port=[1, 4444, 2, 3])
    assert rows_hit(sigma(["mimikatz", 4444]), events) == [0, 1, 2]
    assert rows_hit(sigma({"|all": ["run", "katz"]}), events) == [0]


def test_a_field_that_is_absent_is_missing_in_every_row():
    assert evaluate(Not(Compare("gone", "lt", 1)), table(a=[1, 2])).tolist() == [True, True]


def test_rules_that_share_a_test_do_not_disturb_each_other():
    big = Compare("a", "gt", 1)
    conditions = [Not(big), And((big, OneOf("a", (3,)))), big, OneOf("b", (True,)), OneOf("b", (1,))]
    hits = evaluate_all(conditions, table(a=[1, 2, 3], b=["true", "1", "x"]))
    assert [hit.nonzero()[0].tolist() for hit in hits] == [[0], [2], [1, 2], [0, 1], [1]]


def test_patterns_agree_with_the_shells():
    texts = ["".join(letters) for length in range(5) for letters in itertools.product("ab", repeat=length)]
    for length in range(6):
        for pattern in itertools.product("ab*?", repeat=length):
            fits = pattern_test([Wildcard(part) if part in "*?" else part for part in pattern])
            assert [bool(fits(text)) for text in texts] == [fnmatchcase(text, "".join(pattern)) for text in texts]
