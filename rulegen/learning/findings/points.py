"""The report on a pack of points: the sum's figures, and each signal's part in them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rulegen.core.conditions import size_of
from rulegen.core.wording import percent
from rulegen.learning.dataset.views import RuleView
from rulegen.learning.draft import BASIS, PackRule
from rulegen.learning.findings.margins import pack_margins
from rulegen.learning.findings.measure import Measured, hits_in
from rulegen.learning.findings.reporting import report_on
from rulegen.learning.findings.results import (
    Action,
    Changes,
    ClassGain,
    LearnReport,
    Margin,
    MethodFindings,
    PointsFindings,
    RuleChange,
    RuleFindings,
    RuleState,
)
from rulegen.learning.findings.rules import rule_findings
from rulegen.learning.learner import LearnJob
from rulegen.learning.points import LearnedPoints
from rulegen.learning.points_pack import PointsDraft
from rulegen.rules.figures.confusion import Confusion, share
from rulegen.rules.match.examples import without_filters
from rulegen.rules.pack.pack import POINTS_FILE
from rulegen.rules.pack.revise import HAND_WRITTEN, as_learned, provenance
from rulegen.rules.rule import Rule, Signal
from rulegen.rules.sigma.learned import LearnedRule, rule_size
from rulegen.rules.sigma.load import RuleSet
from rulegen.rules.sigma.write import WrittenRule, logic_checksum, logic_in_symbols


def report_on_points(scored: LearnedPoints, draft: PointsDraft, job: LearnJob) -> LearnReport:
    found, total = scored.found, draft.pack.rules.rules[0]
    report = report_on(found, draft.pack, replace(job, current=None))
    signals = _Signals(scored, draft.pack.bound.rules[0], total, draft.texts)
    rules = signals.findings()
    methods = [replace(report.methods[0], rules=len(rules), conditions=sum(rule.conditions for rule in rules))]
    if scored.now:
        probe = found.dataset.probe
        methods.append(
            MethodFindings("any", False, None, None, None, None, Confusion.of(probe.values.sum(1) > 0, probe.cases))
        )
    named = [name for rule in rules for name in (rule.attack, *rule.also_catches)]
    assert total.points is not None
    return replace(
        report,
        data=replace(report.data, fields=total.fields) if isinstance(found.dataset.view, RuleView) else report.data,
        rules=rules,
        classes=[replace(one, rules=named.count(one.name)) for one in report.classes],
        methods=[*methods, *report.methods[1:]],
        budget=report.budget if draft.pack.decision.added else replace(report.budget, cross_validated_fpr=None),
        curve=[],
        points=PointsFindings(
            total.id,
            total.title,
            total.points.threshold,
            draft.texts[POINTS_FILE],
            signals.hidden_by_faking() if signals.minus.any() else None,
            list(scored.unscored),
        ),
        changes=_changes(scored, draft, rules, job) if draft.before else None,
    )


class _Signals:
    def __init__(self, scored: LearnedPoints, bound: Rule, written: Rule, texts: dict[str, str]) -> None:
        assert written.points is not None
        self.scored, self.total, self.texts, self.dataset = scored, bound, texts, scored.found.dataset
        self.signals, self.threshold = written.points.signals, written.points.threshold
        self.points = np.array([one.points for one in self.signals])
        self.measured = Measured(self.dataset, RuleSet(bound.signal_rules))
        self.shown = np.array(self.measured.training_hits)
        self.sums = self.points @ self.shown
        self.minus = np.minimum(self.points, 0)

    def hidden_by_faking(self, at: int | None = None) -> float | None:
        """Of the attacks caught in training, the share that one negative signal would hide, or else the most of them.

        Signals may exclude each other, so only those go together that some training event shows together.
        """
        own = self.minus @ self.shown
        if at is None:
            faked = own.min()
        else:
            beside = self.shown[:, self.shown[at]].any(axis=1) & (np.arange(len(self.points)) != at)
            faked = (self.minus * beside) @ self.shown + self.minus[at]
        caught, still = (
            Confusion.of(sums >= self.threshold, self.dataset.train.cases).tp
            for sums in (self.sums, self.sums - own + np.minimum(own, faked))
        )
        return share(caught - still, caught)

    def findings(self) -> list[RuleFindings]:
        background, rates = self.dataset.background, [None] * len(self.signals)
        hits = hits_in(background, self.measured.rules) if background else []
        margins = [[]] * len(rates) if self.total.correlation else pack_margins(self.measured, [self.total])
        tested = np.array(self.measured.test_hits)
        sums, found = self.points @ tested, []
        now = dict(zip((rule.title for rule in self.scored.theirs), self.scored.now, strict=False))
        for at, signal in enumerate(self.signals):
            member = self._member(signal)
            rate = float(hits[at].mean()) if hits else None
            one = rule_findings(at, member, self.scored.found.tests(member.place), self.measured, None, margins[at])
            decides = tested[at] & ((sums >= self.threshold) != (sums - signal.points >= self.threshold))
            today = self.scored.now[member.place] if self.scored.now and member.place is not None else None
            one = replace(one, added=Confusion.of(decides, self.dataset.test.cases), background_rate=rate)
            one = replace(one, points=signal.points, score_now=now.get(signal.rule.title, today))
            if signal.points < 0:
                hidden = self.hidden_by_faking(at)
                evasion = None if hidden is None else f"faking it hides {percent(hidden)}"
                one = replace(one, margins=list(_faking(signal, hidden)), nature=None, evasion=evasion, cautions=[])
            found.append(one)
        return found

    def _member(self, signal: Signal) -> PackRule:
        rule, found = signal.rule, self.scored.found
        learned = None if self.scored.theirs else as_learned(rule)
        key = learned and logic_checksum(learned, "")
        place = next((at for at, one in enumerate(found.rules) if key and logic_checksum(one, "") == key), None)
        sentence = str(rule.document.get("description") or "")
        written = WrittenRule(rule.id, rule.title, rule.path, sentence, self.texts[rule.path], _symbols(rule, learned))
        if learned:
            if place is not None:  # the file says what it is named for
                learned = replace(found.rules[place], attack=learned.attack, also_catches=learned.also_catches)
            return PackRule(learned, written, place, rule_size(learned) if place is None else found.size(place))
        own = (
            one.attack for one, same in zip(found.rules, self.scored.theirs, strict=False) if same.title == rule.title
        )
        attack = next(own, str(provenance(rule.document).get("class", "")))
        by_hand = LearnedRule(rule.condition, attack, HAND_WRITTEN, None, [], 1.0, 0, [])
        return PackRule(by_hand, written, None, size_of(without_filters(rule).condition))


def _faking(signal: Signal, hidden: float | None) -> Iterator[Margin]:
    if hidden is not None:
        sentence = f"Faking this signal would hide {percent(hidden)} of the attacks that the sum catches."
        yield Margin(signal.name, "faking", "signals", True, None, 1.0, 1.0 if hidden >= 0.5 else None, sentence)


def _symbols(rule: Rule, learned: LearnedRule | None) -> str:
    return logic_in_symbols(learned) if learned else rule.title


def _changes(scored: LearnedPoints, draft: PointsDraft, rules: list[RuleFindings], job: LearnJob) -> Changes:
    assert draft.before is not None and job.current is not None
    dataset, pack, old_sum = scored.found.dataset, job.current.pack, draft.before.rules[0]
    old, new = (Measured(dataset, each).test.tally for each in (draft.before, draft.pack.bound))
    signals = old_sum.points.signals if old_sum.points else ()
    each = Measured(dataset, RuleSet(old_sum.signal_rules)).test
    was = {}
    for at, signal in enumerate(signals):
        symbols, test = _symbols(signal.rule, None if scored.theirs else as_learned(signal.rule)), each.of_rule(at)
        assert test is not None
        was[signal.rule.path] = signal.rule.id, RuleState(signal.rule.title, f"{signal.points:+} for {symbols}", test)
    now = {one.file: (one.id, RuleState(one.title, f"{one.points:+} for {one.symbols}", one.test)) for one in rules}
    changes = []
    for file, (id, _) in (was | now).items():
        before, after = (states[file][1] if file in states else None for states in (was, now))
        action: Action = "added" if not before else "retired" if not after else "kept"
        action = "revised" if before and after and before.symbols != after.symbols else action
        changes.append(
            RuleChange(id, file, action, "edited" if pack.is_own(file) else "learned", before, after, None, [])
        )
    thresholds = [rule.points.threshold for rule in (old_sum, draft.pack.rules.rules[0]) if rule.points]
    moved = [f"The threshold was {thresholds[0]}, and is now {thresholds[1]}."] if len(set(thresholds)) > 1 else []
    return Changes(
        is_repeat=draft.pack.basis == pack.manifest.get(BASIS) and draft.is_same,
        before=Confusion.of_classes(old.caught, old.cases),
        conditions_before=sum(size_of(without_filters(one.rule).condition) for one in signals),
        afresh=Measured(dataset, draft.afresh).overall,
        classes=[
            ClassGain(name, float(new.cases[at]), float(old.caught[at]), float(new.caught[at]))
            for at, name in enumerate(dataset.test.cases.names)
            if at and new.cases[at]
        ],
        rules=changes,
        settings={
            name: (pack.settings[name], value)
            for name, value in job.settings.as_dict().items()
            if pack.settings.get(name, value) != value
        },
        notes=moved + draft.pack.notes,
    )
