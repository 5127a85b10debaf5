"""What holds on any SIEM: on the stand-ins, and on a real server whose address is in the environment."""

from tests.addon.sites import rule
from tests.sigma_examples import correlation

A, B, C = rule("a"), rule("b", {"bytes|gt": 5}), rule("c", {"transport": "udp"})
NEW_A = rule("a", {"dest_port": 23})


def names(steps):
    return {id: step["name"] for id, step in steps.items()}


def test_a_plan_changes_nothing_and_applying_twice_changes_once(site, pack):
    rules = pack(A, B, C, rule("base"), correlation("event_count", ["base"], {"gte": 3}))
    assert set(site.actions(rules).values()) == {"create"}
    assert site.rules() == {}
    assert {step["outcome"] for step in site.steps(rules, "--apply").values()} == {"applied"}
    assert len(first := site.rules()) == 4
    assert site.enabled() == set()
    assert set(site.actions(rules, "--apply").values()) == {"unchanged"}
    assert site.rules() == first


def test_an_older_pack_rolls_back(site, pack):
    old = names(site.steps(pack(A, B), "--apply", "--enable"))
    steps = site.steps(pack(NEW_A, C), "--apply", "--enable")
    assert {id: step["action"] for id, step in steps.items()} == {"a": "change", "c": "create", "b": "disable"}
    assert any("22" in one["old"] and "23" in one["new"] for one in steps["a"]["diff"])
    assert site.enabled() == {old["a"], steps["c"]["name"]}
    assert site.actions(pack(A, B), "--apply") == {"a": "change", "b": "change", "c": "disable"}
    assert site.enabled() == set(old.values())
    assert set(site.actions(pack(A, B)).values()) == {"unchanged"}


def test_an_analysts_switch_stays_as_set(site, pack):
    made = names(site.steps(pack(A), "--apply") | site.steps(pack(A, B), "--apply", "--enable"))
    site.switch(made["a"], on=True)
    site.switch(made["b"], on=False)
    site.steps(pack(NEW_A, rule("b")), "--apply", "--enable")
    assert site.enabled() == {made["a"]}
    assert "stay disabled" in site.err
    site.steps(pack(C), "--apply")
    assert "arrive disabled" in site.err
    site.switch(made["a"], on=True)
    assert site.actions(pack(C), "--apply")["a"] == "unchanged"
    site.steps(pack(A, B), "--apply")
    assert site.enabled() == {made["a"]}


def test_a_console_edit_is_kept_until_told_otherwise(site, pack):
    made = names(site.steps(pack(A, B), "--apply", "--enable"))
    for name in made.values():
        site.edit(name, description="Tuned by the night shift")
    before = site.rules()
    steps = site.steps(pack(NEW_A), "--apply", code=1)
    assert [step["action"] for step in steps.values()] == ["edited", "edited"]
    assert steps["a"]["reason"].startswith("description changed in the console")
    assert site.rules() == before
    assert site.actions(pack(NEW_A), "--apply", "--overwrite-edits") == {"a": "change", "b": "disable"}
    assert site.rules()[made["a"]]["description"] == "Rule a"


def test_an_edit_that_the_pack_adopts_is_no_conflict(site, pack):
    site.edit(site.steps(pack(A), "--apply")["a"]["name"], description="Tuned")
    assert site.actions(pack(rule("a", description="Tuned")), "--apply") == {"a": "change"}
    assert site.actions(pack(rule("a", description="Later")), "--apply") == {"a": "change"}


def test_analysts_additions_outlive_changes_and_a_new_title(site, pack):
    name = site.steps(pack(A), "--apply")["a"]["name"]
    site.add_own_work(name)
    assert site.actions(pack(rule("a", {"dest_port": 23}, title="Renamed")), "--apply") == {"a": "change"}
    assert list(site.rules()) == [name]
    assert site.has_own_work(name)


def test_clones_and_other_packs_are_left_alone(site, pack):
    mine = site.steps(pack(A), "--apply", "--enable")["a"]["name"]
    clone = site.clone(mine)
    other = site.steps(pack(A, B, name=f"{site.name}-2"), "--apply", "--enable", named=False)
    assert site.actions(pack(C), "--apply") == {"c": "create", "a": "disable"}
    assert site.enabled() == {clone, *names(other).values()}


def test_awkward_text_reads_back(site, pack):
    text = 'a "b" | `c` $d$ \\ é %20 &x=1 [y]\nz/..\\'
    rules = pack(rule(text, {"app": text.replace("\n", " ")}, title=text, description=text))
    assert site.steps(rules, "--apply")[text]["outcome"] == "applied"
    assert site.actions(rules) == {text: "unchanged"}


def test_a_rule_that_becomes_deprecated_is_switched_off(site, pack):
    old = names(site.steps(pack(A, B), "--apply", "--enable"))
    assert site.actions(pack(A, rule("b", status="deprecated")), "--apply") == {"a": "unchanged", "b": "disable"}
    assert site.enabled() == {old["a"]}
