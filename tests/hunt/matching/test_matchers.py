import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rulegen.hunt.matching.matchers import load_matcher
from rulegen.hunt.matching.pair import EXCLUDED
from tests.hunt.matching.pairs import written


@pytest.fixture(params=["sgmnet", "poirot"], scope="module")
def matcher(request):
    return load_matcher(request.param)


def players(matcher, *arguments, **keywords):
    nodes, pair = written(*arguments, **keywords)
    alignment = matcher.match(pair)
    assert 0 <= alignment.score <= 1
    return alignment.score >= matcher.threshold, [None if node is None else nodes[node] for node in alignment.nodes]


def test_the_child_that_does_everything_is_chosen_among_thousands(matcher):
    decoys = " ".join(f"p>d{n} d{n}>f{n}:{'write' if n % 2 else 'connect'}" for n in range(1000))
    found = players(matcher, "a>b b>c:write b>d:connect", f"{decoys} p>x x>y:write x>z:connect")
    assert found == (True, ["p", "x", "y", "z"])


def test_like_branches_are_not_mixed(matcher):
    query = "a>b a>c b>d:write c>e:write"
    matched, (_, b, c, d, e) = players(matcher, query, "p>x p>y y>yf:write x>xf:write")
    assert matched
    assert (d, e) == (f"{b}f", f"{c}f")


def test_a_step_may_go_through_children_up_to_its_hops(matcher):
    _, pair = written("a>b:write", "p>q q>r r>f:write")
    assert matcher.match(pair).paths == ((0, 1, 2),)
    assert players(matcher, "a>b:write", "p>q q>r r>f:write", options={0: {"hops": 2}}) == (False, ["p", None])


def test_only_relays_carry_a_step(matcher):
    assert players(matcher, "a>b:write", "p>q:open q>f:write") == (False, ["p", None])


def test_one_node_cannot_play_two_roles(matcher):
    assert not players(matcher, "a>b:write a>c:write", "p>f:write")[0]


def test_an_excluded_node_is_never_taken(matcher):
    _, pair = written("a>b:write", "p>f:write p>g:write")
    pair.similarity[1, 1] = EXCLUDED
    assert matcher.match(pair).nodes == (0, 2)


def test_optional_steps_rank_and_do_not_decide(matcher):
    query, options = "a>b:open a>c:write a>d:load", {n: {"optional": True, "weight": 20} for n in (1, 2)}
    logs = ("p>c:write p>d:load", "p>l:open", "p>l:open p>c:write", "p>l:open p>c:write p>d:load")
    scores = [matcher.match(written(query, log, options=options)[1]).score for log in logs]
    assert scores[0] < matcher.threshold <= scores[1] < scores[2] < scores[3]


def test_a_heavy_optional_step_does_not_take_a_required_node(matcher):
    options = {1: {"optional": True, "weight": 20}}
    found = players(matcher, "a>b:write a>c:load", "p>f:write p>f:load", options=options)
    assert found == (True, ["p", "f", None])


@pytest.mark.parametrize(("log", "expected"), [("p>f:write", True), ("p>s:connect", True), ("p>l:load", False)])
def test_one_alternative_is_enough(matcher, log, expected):
    assert players(matcher, "a>b:write a>c:connect", log, options={0: {"group": 0}, 1: {"group": 0}})[0] == expected


def test_names_choose_between_like_nodes(matcher):
    found = players(matcher, "a>b:load a>c:load", "p>x:load p>c:load p>y:load p>b:load", named="bc")
    assert found == (True, ["p", "b", "c"])


@pytest.mark.parametrize(("loaded", "expected"), [("bcde", True), ("bcdx", True), ("wxyz", False)])
def test_some_names_may_change_but_not_all(matcher, loaded, expected):
    query, log = (" ".join(f"a>{name}:load" for name in names) for names in ("bcde", loaded))
    assert players(matcher, query, log, named="bcde")[0] == expected


def test_a_node_that_the_log_does_not_name_is_not_a_renamed_one(matcher):
    _, pair = written("a>b:load a>c:load", "a>x:load a>y:load", named="bc")
    assert matcher.match(pair).score < matcher.threshold
    assert matcher.match(replace(pair, candidate_named=np.zeros(3, bool))).score >= matcher.threshold


def test_a_long_query_survives_a_missing_step_in_its_middle(matcher):
    rest = "c>d:write c>e:load c>f:connect a>g:write a>h:load a>i:connect"
    assert players(matcher, f"a>b b>c:open {rest}", f"a>b {rest}", named="ce") == (True, list("abcdefghi"))


def test_a_candidate_without_edges_is_no_match(matcher):
    _, pair = written("a>b:write", "p>f:write")
    bare = replace(pair, edges=np.zeros((0, 2), int), relays=np.zeros(0, bool), fits=np.zeros((1, 0), bool))
    alignment = matcher.match(bare)
    assert (alignment.nodes, alignment.paths) == ((0, None), (None,))
    assert alignment.score < 0.01


def test_matching_imports_nothing_of_training():
    code = (
        "import sys; from rulegen.hunt.matching.matchers import load_matcher; load_matcher();"
        "print({'autograd', 'scipy', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
