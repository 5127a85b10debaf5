"""What must change on a SIEM for it to hold a pack, and making those changes.

There is no state file. Each deployed rule carries a marker with a digest of every setting as it was written, and one
request writes settings and marker together. So a run may stop anywhere, and the next one sees exactly where.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from addon.deploy.compiled import CompiledPack, CompiledRule, digest, is_signal, pack_id
from addon.deploy.risk import as_deployed
from connectors.errors import ConnectorError, PermissionDenied, RejectedRequest
from rulegen.core.errors import BadInput
from rulegen.core.progress import Progress, silent

Action = Literal["create", "change", "disable", "unchanged", "edited", "refused"]
WRITES = ("create", "change", "disable")


@dataclass(frozen=True)
class RuleDefinition:
    """A rule as the SIEM should hold it."""

    id: str
    title: str
    name: str  # its key on the SIEM, if it is new there
    settings: Mapping[str, Any]
    macros: Sequence[str] = ()
    warnings: Sequence[str] = ()
    split_from: str | None = None  # the id of the rule that leaves some of its hits to this one


@dataclass(frozen=True)
class Deployed:
    """A rule that rulegen made, as the SIEM holds it now."""

    pack: str
    id: str
    title: str
    name: str
    settings: Mapping[str, Any]
    enabled: bool
    marker: Mapping[str, Any]  # empty where the console dropped it
    place: str = ""  # Splunk's app


@dataclass(frozen=True)
class Write:
    """`enabled` is None to leave the switch alone."""

    definition: RuleDefinition
    marker: Mapping[str, Any]
    enabled: bool | None


class Target(Protocol):
    description: str
    unset: Any  # what a setting is given to remove it
    keeps_risk: bool

    def definition(self, rule: CompiledRule, pack: CompiledPack) -> RuleDefinition: ...

    def deployed(self) -> list[Deployed]:
        """Of every pack."""

    def read(self, name: str, place: str) -> Deployed | None: ...

    def obstacle(self, definition: RuleDefinition, old: Deployed | None) -> str | None:
        """Why it cannot be written, if that can be told without changing anything."""

    def missing_parts(self, definition: RuleDefinition, old: Deployed) -> list[str]:
        """What the rule needs beside itself and lacks. `write` adds those."""

    def write(self, write: Write, old: Deployed | None) -> None: ...


@dataclass(frozen=True)
class Difference:
    setting: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Step:
    id: str | None
    title: str
    action: Action
    name: str | None = None
    enabled: bool | None = None  # once the step is done
    reason: str = ""
    diff: list[Difference] = field(default_factory=list)
    outcome: Literal["applied", "failed", "not tried"] | None = None


@dataclass(frozen=True)
class DeployResult:
    pack: str
    target: str
    applied: bool
    rules: list[Step]
    warnings: list[str]
    uploads: list[str] = field(default_factory=list)  # files for the Splunk app's KV store

    @property
    def failed(self) -> bool:
        return any(step.outcome in ("failed", "not tried") for step in self.rules)

    @property
    def held_back(self) -> bool:
        return any(step.action in ("edited", "refused") for step in self.rules)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def new_marker(pack: str, definition: RuleDefinition) -> dict[str, Any]:
    digests = {key: digest(value) for key, value in definition.settings.items()}
    return {"pack": pack, "id": definition.id, "name": definition.name, "digests": digests}


def edited_settings(marker: Mapping[str, Any], settings: Mapping[str, Any], unset: Any) -> list[str]:
    return [key for key, written in marker.get("digests", {}).items() if digest(settings.get(key, unset)) != written]


def refused_steps(pack: CompiledPack) -> list[Step]:
    return [Step(one["id"], one["title"], "refused", reason=one["reason"]) for one in pack["refused"]]


def reconcile(
    pack: CompiledPack,
    target: Target,
    *,
    apply: bool = False,
    enable: bool = False,
    overwrite_edits: bool = False,
    progress: Progress = silent,
) -> DeployResult:
    """The plan and, with `apply`, what came of each step. Nothing is written until the whole plan is made."""
    pack, everything = as_deployed(pack, target.keeps_risk), target.deployed()
    check_identity(pack, everything)
    own = {one.id: one for one in everything if one.pack == pack["name"]}
    planner = _Planner(pack["name"], target, enable, overwrite_edits, own)
    pairs: list[tuple[RuleDefinition | None, Deployed | None]] = [
        (target.definition(rule, pack), own.get(rule["id"])) for rule in pack["rules"]
    ]
    # A rule gives up some of its hits only once the rule that takes them over is there.
    pairs.sort(key=lambda pair: not (pair[0] and pair[0].split_from in own and pair[1] is None))
    kept = _ids(pack)
    refused = {one["id"] for one in pack["refused"]}
    dropped = [one for id, one in sorted(own.items()) if id not in kept and pack_id(id) not in refused]
    warnings = [*pack["warnings"], *(one for definition, _ in pairs if definition for one in definition.warnings)]
    if None not in kept and pack["rules"]:
        pairs += [(None, one) for one in dropped]  # last, so that a failure halfway leaves no gap in coverage
    elif dropped:
        warnings.append("No rule is disabled while a file of the pack cannot be read, or all its rules are refused.")
    planned: list[_Planned] = []
    for definition, old in pairs:
        progress("Planning", len(planned) / len(pairs))
        planned.append(_Planned(planner.checked_step(definition, old), definition, old))
    warnings += _coverage_warnings(planned, bool(pack["refused"]), enable)
    steps = planner.apply(planned, progress) if apply else [one.step for one in planned]
    return DeployResult(pack["name"], target.description, apply, steps + refused_steps(pack), warnings)


class _Planned(NamedTuple):
    step: Step
    definition: RuleDefinition | None
    old: Deployed | None


class _Planner:
    def __init__(
        self, pack: str, target: Target, enable: bool, overwrite_edits: bool, own: Mapping[str, Deployed]
    ) -> None:
        self.pack, self.target, self.enable, self.overwrite_edits = pack, target, enable, overwrite_edits
        self.own = own

    def checked_step(self, definition: RuleDefinition | None, old: Deployed | None) -> Step:
        step, _ = self._decide(definition, old)
        if definition and step.action in WRITES and (obstacle := self.target.obstacle(definition, old)):
            return replace(step, action="refused", reason=obstacle, enabled=old.enabled if old else None)
        return step

    def apply(self, planned: Sequence[_Planned], progress: Progress) -> list[Step]:
        done: list[Step] = []
        silence = False
        must_stay_whole: set[str] = set()
        for step, definition, old in planned:
            progress("Applying", len(done) / len(planned))
            if step.action not in WRITES:
                done.append(step)
            elif silence:
                done.append(replace(step, outcome="not tried"))
            elif step.id in must_stay_whole:
                done.append(replace(step, outcome="not tried", reason="the rule that takes some of its hits failed"))
            elif step.action == "disable" and any(one.outcome == "failed" and one.action != "disable" for one in done):
                done.append(
                    replace(step, outcome="not tried", reason="the rule that replaces it may be one that failed")
                )
            else:
                try:
                    done.append(self._carry_out(definition, old))
                except ConnectorError as error:
                    silence = not isinstance(error, (RejectedRequest, PermissionDenied))
                    done.append(replace(step, outcome="failed", reason=str(error)))
                    if definition and definition.split_from:
                        must_stay_whole.add(definition.split_from)
        return done

    def _carry_out(self, definition: RuleDefinition | None, old: Deployed | None) -> Step:
        if old:  # somebody may have edited it since the plan was made
            old = self.target.read(old.name, old.place)
            if old is None:
                raise RejectedRequest("it was deleted just now. Run the command again.")
        step, write = self._decide(definition, old)
        if write is None:
            return step
        self.target.write(write, old)
        stored = self.target.read(write.definition.name, old.place if old else "")
        if stored is None:
            raise RejectedRequest(
                "the SIEM accepted it, but does not list it as written. Check the account's permissions."
            )
        wrong = [one.setting for one in self._differences(stored, write.definition.settings)]
        wrong += ["enabled"] * (write.enabled not in (None, stored.enabled))
        wrong += ["rulegen's marker"] * (stored.marker != write.marker)
        if wrong:
            raise RejectedRequest(f"the SIEM accepted it, but reads back something else for: {', '.join(wrong)}.")
        return replace(step, outcome="applied")

    def _decide(self, definition: RuleDefinition | None, old: Deployed | None) -> tuple[Step, Write | None]:
        if old is None:
            assert definition is not None
            enabled = self._arrives_enabled(definition)
            step = Step(definition.id, definition.title, "create", definition.name, enabled)
            return step, Write(definition, new_marker(self.pack, definition), enabled)
        return self._update(replace(definition, name=old.name), old) if definition else self._retire(old)

    def _arrives_enabled(self, definition: RuleDefinition) -> bool:
        """A new part of a deployed rule follows the parts that are there, or its hits or points would be lost."""
        if whole := self.own.get(definition.split_from or ""):
            return whole.enabled
        if self.enable or not is_signal(definition.id):
            return self.enable
        family = [one for one in self.own.values() if pack_id(one.id) == pack_id(definition.id)]
        signals = [one for one in family if is_signal(one.id)]
        return any(one.enabled for one in signals or family)

    def _update(self, definition: RuleDefinition, old: Deployed) -> tuple[Step, Write | None]:
        marker = new_marker(self.pack, definition)
        settings = {**dict.fromkeys(old.marker.get("digests", ()), self.target.unset), **definition.settings}
        diff = self._differences(old, settings)
        step = Step(old.id, definition.title, "unchanged", old.name, old.enabled, diff=diff)
        edited = edited_settings(old.marker, old.settings, self.target.unset)
        lost = [one.setting for one in diff if one.setting in edited or not old.marker]
        if lost and not self.overwrite_edits:
            reason = f"{', '.join(lost)} changed in the console. Put that in the pack, or pass --overwrite-edits."
            return replace(step, action="edited", reason=reason), None
        reasons = [f"overwrites the console's {', '.join(lost)}"] if lost else []
        reasons += [f"restores {part}" for part in self.target.missing_parts(definition, old)]
        if not diff and not reasons and marker == old.marker:
            return step, None
        revived = old.marker.get("retired") == "while enabled" and not old.enabled
        reasons += ["is back in the pack"] * ("retired" in old.marker) + ["was enabled before"] * revived
        reason = "; ".join(reasons) or ("" if diff else "matches the pack already, which is now recorded")
        step = replace(step, action="change", enabled=old.enabled or revived, reason=reason)
        return step, Write(replace(definition, settings=settings), marker, True if revived else None)

    def _retire(self, old: Deployed) -> tuple[Step, Write | None]:
        step = Step(old.id, old.title, "unchanged", old.name, old.enabled, "is no longer in the pack")
        if not old.enabled:
            return step, None
        if "retired" in old.marker:
            return replace(step, reason=f"{step.reason}, and was enabled again in the console"), None
        if (
            not old.marker or edited_settings(old.marker, old.settings, self.target.unset)
        ) and not self.overwrite_edits:
            reason = f"{step.reason}, but was edited in the console. Disable it there, or pass --overwrite-edits."
            return replace(step, action="edited", reason=reason), None
        untouched = RuleDefinition(old.id, old.title, old.name, {})
        marker = {**(old.marker or new_marker(self.pack, untouched)), "retired": "while enabled"}
        return replace(step, action="disable", enabled=False), Write(untouched, marker, False)

    def _differences(self, old: Deployed, settings: Mapping[str, Any]) -> list[Difference]:
        pairs = ((key, old.settings.get(key, self.target.unset), value) for key, value in settings.items())
        return [Difference(key, held, value) for key, held, value in pairs if held != value]


def _ids(pack: CompiledPack) -> set[str | None]:
    return {*(rule["id"] for rule in pack["rules"]), *(one["id"] for one in pack["refused"])}


def check_identity(pack: CompiledPack, everything: Sequence[Deployed]) -> None:
    """A folder's name is believed only where the rules on the SIEM bear it out."""
    if not pack["name_is_guess"]:
        return
    name, ids = pack["name"], {pack_id(id) for id in _ids(pack) if id}
    related = sorted({one.pack for one in everything if pack_id(one.id) in ids})
    if name in related:
        return
    if related:
        raise BadInput(
            f"Rules of this pack are deployed under the name {related[0]}. If this is another version of that pack, "
            f"pass --name {related[0]}. To deploy it beside that one, pass --name with a new name."
        )
    if any(one.pack == name for one in everything):
        raise BadInput(
            f"A pack named {name} is deployed, and has no rule in common with this one. To replace its rules, pass "
            f"--name {name}. To deploy beside it, pass --name with a new name."
        )


def _coverage_warnings(planned: Sequence[_Planned], refusals: bool, enable: bool) -> Iterator[str]:
    actions = {one.step.action for one in planned}
    if "disable" in actions and (refusals or "refused" in actions):
        yield "Rules are disabled while others are refused. If those were to replace them, an attack goes unseen."
    if "disable" in actions and any(one.step.action == "create" and not one.step.enabled for one in planned):
        yield "Enabled rules give way to new ones that arrive disabled. Pass --enable, or enable them afterwards."
    on = {one.step.id for one in planned if one.step.enabled}
    for step, definition, _ in planned:
        if definition and definition.split_from in on and not step.enabled:
            yield f"{step.title} is disabled while its other half is enabled, so its hits raise no alert."
    off = sum(bool(definition and old and not step.enabled) for step, definition, old in planned)
    if enable and off:
        yield f"--enable is for new rules, so {off} that exist stay disabled. Enable those in the console."
