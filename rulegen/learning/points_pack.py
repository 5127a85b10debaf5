"""The files of a pack of points: those just learned, or what comes of setting them against the pack's own."""

import re
import textwrap
import uuid
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from rulegen.core.conditions import size_of
from rulegen.core.errors import BadInput
from rulegen.core.wording import counted, first_few, shortened
from rulegen.learning.dataset.dataset import Dataset
from rulegen.learning.draft import BASIS, PackDraft, basis_of
from rulegen.learning.learner import LearnJob, notable_classes
from rulegen.learning.points import INNOCENT, POINTS, LearnedPoints
from rulegen.learning.relearning.current import CurrentRules
from rulegen.learning.relearning.decide import Decision
from rulegen.mining.selection.tally import ErrorCounter
from rulegen.rules.figures.confusion import Confusion
from rulegen.rules.match.matcher import BoundRules
from rulegen.rules.pack.pack import POINTS_FILE, SIGNALS, RuleContext, digest, is_signal_file
from rulegen.rules.pack.revise import edited, provenance, with_technique
from rulegen.rules.rule import Rule
from rulegen.rules.sigma.documents import read_documents, yaml_text
from rulegen.rules.sigma.files import RuleText
from rulegen.rules.sigma.load import RuleSet, rules_in
from rulegen.rules.sigma.points import WINDOW_KEYS, most_points, points_text, silenced
from rulegen.rules.sigma.words import in_words, traits
from rulegen.rules.sigma.write import ascii_words

LEARNED = "learned"  # in points.yml: what was learned, which tells what people changed
_MARKS = "checksums"  # among that: of the title, the tags and the level
_HEADING = re.compile(r"\A# Points add up .*\n")
_WEAK = "Weak sign"
_NAME_LENGTH = 56


def check_pack(current: CurrentRules | None, wants_points: bool) -> None:
    """Before the time to learn is spent. Rules and points side by side would each spend the whole budget."""
    if current is None:
        return
    if POINTS_FILE in current.pack.files and not wants_points:
        raise BadInput(f"{current.pack.folder} is a pack of points. Add --points, or give --out a new folder.")
    if wants_points and current.learned_rules:
        raise BadInput(f"{current.pack.folder} holds plain rules, which would go on alerting. Give --out a new folder.")
    if wants_points:
        _own_sum(current)


@dataclass(frozen=True)
class PointsDraft:
    pack: PackDraft  # its one rule is the sum
    texts: dict[str, str]  # points.yml, the signals and the filters, whether or not they are written now
    afresh: RuleSet  # these two are in the data's own names
    before: RuleSet | None
    is_same: bool  # whether the pack has these very texts


def draft_points(scored: LearnedPoints, job: LearnJob) -> PointsDraft:
    dataset, current = scored.found.dataset, job.current
    names = {plain: source for plain, source in dataset.fields.source_names.items() if plain != source}
    names |= {plain: source for rule in scored.theirs for plain, source in rule.source_names.items()}
    schema = dataset.rule_schema.name if dataset.rule_schema and not scored.theirs else None
    old_names, derived = (current.pack.context.source_names, current.pack.context.derived) if current else ({}, {})
    facts = RuleContext(schema, {**old_names, **names}, derived, scored.found.by, job.settings.seconds or None)
    writer, old = _Writer(scored, job, facts), _own_sum(current) if current else None
    texts = fresh = writer.fresh(old)
    before = writer.bound(_texts(current)) if old else None
    notes: list[str] = []
    is_changed = True
    if current and old and before:
        is_repeat = basis_of(dataset, [old], job) == current.pack.manifest.get(BASIS)
        texts = _texts(current) if is_repeat or writer.holds_up(before, fresh) else writer.with_edits(old, fresh, notes)
        is_changed, texts = texts != _texts(current), writer.relabelled(texts)
        texts[POINTS_FILE] = _with_comments(texts[POINTS_FILE], writer.old_texts[POINTS_FILE])
    rules = writer.loaded(texts)
    files = {
        name: text
        for name, text in texts.items()
        if not (current and current.pack.is_own(name) and current.pack.read(name) == text.encode())
    }
    beside = f"Kept, but left out of the figures: {counted(len(current.incumbents), 'plain rule')}." if current else ""
    decision = Decision(
        added={0: []} if is_changed else {}, warnings=[beside] if current and current.incumbents else []
    )
    basis = basis_of(dataset, rules.rules, job)
    draft = PackDraft([], rules, writer.bound(texts), files, basis, schema, decision, notes)
    return PointsDraft(draft, texts, writer.bound(fresh), before, texts == writer.old_texts)


def _texts(current: CurrentRules | None) -> dict[str, str]:
    assert current is not None
    try:
        return {name: (current.pack.read(name) or b"").decode() for name in current.pack.points_files}
    except UnicodeDecodeError as error:
        raise BadInput(f"{current.pack.folder}: save {POINTS_FILE} and the signals as UTF-8.") from error


def _loaded(texts: Mapping[str, str], facts: RuleContext) -> RuleSet:
    files = [RuleText(name, text, facts, named=False, is_signal=is_signal_file(name)) for name, text in texts.items()]
    return rules_in(files, POINTS_FILE, skip_unsupported=True)


def _own_sum(current: CurrentRules) -> Rule | None:
    if POINTS_FILE not in current.pack.files:
        return None
    first, *others = _loaded({**_texts(current), **current.filters}, current.pack.context).rules
    if others:
        raise BadInput(f"{current.pack.folder} has several sums, and `learn` keeps up one. Give --out a new folder.")
    return first


class _Writer:
    def __init__(self, scored: LearnedPoints, job: LearnJob, facts: RuleContext) -> None:
        self.scored, self.job, self.facts = scored, job, facts
        self.dataset: Dataset = scored.found.dataset
        self.old_texts = _texts(job.current) if job.current else {}

    def loaded(self, texts: Mapping[str, str]) -> RuleSet:
        return _loaded({**texts, **(self.job.current.filters if self.job.current else {})}, self.facts)

    def bound(self, texts: Mapping[str, str]) -> RuleSet:
        rules, events = self.loaded(texts), self.dataset.events.arrow
        return replace(rules, rules=BoundRules.of(rules.rules, events, self.dataset.train.events.has_times).rules)

    def in_training(self, rules: RuleSet) -> Confusion:
        train = self.dataset.train
        return Confusion.of(train.rows_hit(train.event_hits(rules)[0]), train.cases)

    def allowed(self, other: Confusion) -> float:
        """The false hits in training that keep the budget."""
        return max(self.scored.found.max_fpr * (other.fp + other.tn), other.fp)

    def fresh(self, old: Rule | None) -> dict[str, str]:
        """A signal that the pack has already keeps its file."""
        known = {
            str(body.get("id") or body.get("title")): name
            for name, text in self.old_texts.items()
            for body in read_documents(text)[:1]
            if name != POINTS_FILE and isinstance(body, Mapping)
        }
        texts: dict[str, str] = {}
        points: dict[str, int] = {}
        found, card = self.scored.found.rules, self.scored.card
        ranks = [(-worth, -one.precision, -one.training_cases) for worth, one in zip(card.points, found, strict=True)]
        for (worth, *_), (key, stem, text) in sorted(zip(ranks, self._signals(), strict=True)):
            files = (f"{SIGNALS}/{stem}{f'_{number}' * (number > 1)}.yml" for number in count(1))
            file = known.pop(key, None) or next(one for one in files if one not in texts and one not in self.old_texts)
            texts[file], points[Path(file).stem] = self.old_texts[file] if self._stays(file, text) else text, -worth
        threshold, classes = card.threshold, self._classes()
        header, marks = self._header(texts, classes), _marks(self._labels(classes))
        if old:
            header = {key: value for key, value in header.items() if key in old.document or key not in marks}
            header |= {key: value for key, value in old.document.items() if key not in _LEARNED_KEYS}
            marks = _learned(old.document).get(_MARKS, {})
        header["rulegen"] = {LEARNED: {"classes": classes, _MARKS: marks, "threshold": threshold, "points": points}}
        shifted, fixed = ({**texts, POINTS_FILE: self._sum(header, points, threshold, one)} for one in (False, True))
        if not self.job.settings.window:
            return shifted
        # Points are chosen on fixed windows, and keep to those if shifted ones would break the budget.
        false, if_fixed = (self.in_training(self.bound(each)) for each in (shifted, fixed))
        return shifted if false.fp <= self.allowed(if_fixed) else fixed

    def holds_up(self, before: RuleSet, fresh: Mapping[str, str]) -> bool:
        """Whether the pack's own sum is what was asked for, and a change would gain no more than noise."""
        assert self.job.current is not None
        asked, settings = self.job.settings.as_dict(), self.job.current.pack.settings
        if any(settings.get(key) != asked[key] for key in ("by", "window", "item", "max_conditions", "focus", "for")):
            return False
        changed = (name for name, text in fresh.items() if self.old_texts.get(name, text) != text)
        if self.scored.theirs and any(map(is_signal_file, changed)):
            return False  # one of the team's own rules has changed
        old, new = self.in_training(before), self.in_training(self.bound(fresh))
        noise = 2 * np.sqrt(new.fp + new.fn + 1)
        return old.fp <= self.allowed(new) and old.fp + old.fn <= new.fp + new.fn + noise

    def with_edits(self, old: Rule, fresh: dict[str, str], notes: list[str]) -> dict[str, str]:
        """What a person set keeps its share of the threshold. A signal that they wrote, edited or filtered stays."""
        assert old.points is not None
        body, learned = read_documents(fresh[POINTS_FILE])[0], _learned(old.document)
        was = learned["points"] if isinstance(learned.get("points"), Mapping) else {}
        learned_threshold = learned["threshold"] if type(learned.get("threshold")) is int else old.points.threshold
        scale = body["threshold"] / max(learned_threshold, 1)
        filtered = {
            one.name
            for one in old.points.signals
            if any(each not in old.filters and each.path != one.rule.path for each in one.rule.filters)
        }
        theirs = {
            str(name): worth and int(np.sign(worth)) * max(round(abs(worth) * scale), 1)
            for name, worth in old.document["points"].items()
            if was.get(name) != worth or name in filtered or self._is_own(f"{SIGNALS}/{name}.yml")
        }
        theirs |= {name: 0 for name in was if name in body["points"] and name not in old.document["points"]}
        threshold = max(round(old.points.threshold * scale), 1)
        if not theirs and threshold == body["threshold"]:
            return fresh
        stay = {name: text for name, text in self.old_texts.items() if Path(name).stem in theirs or self._is_own(name)}
        header = {key: value for key, value in body.items() if key not in (*WINDOW_KEYS, "threshold", "points")}
        unedited = {name: worth for name, worth in body["points"].items() if name not in theirs}
        points = {**body["points"], **theirs}

        def texts(rise: int) -> dict[str, str]:
            own = {**body["rulegen"][LEARNED], "threshold": body["threshold"] + rise, "points": unedited}
            facts = {"rulegen": {LEARNED: own}}
            total = self._sum(header | facts, points, threshold + rise, body.get("windows") == "fixed")
            return {**stay, **fresh, POINTS_FILE: total}

        # Edits may add false hits, so the threshold rises until the budget holds, unless a person has lowered it.
        allowed, rises = self.allowed(self.in_training(self.bound(fresh))), range(most_points(points) - threshold + 1)
        rise = 0
        if threshold >= body["threshold"]:
            rise = bisect_left(rises, True, key=lambda one: self.in_training(self.bound(texts(one))).fp <= allowed)
        if rise not in rises:
            notes.append("With your edits, no threshold for the new points alerts within the budget, so the old stay.")
            return self.old_texts
        kept = first_few([*theirs, *["the threshold"] * (threshold != body["threshold"])], 6)
        notes.append(f"Your edits stay, scaled to the new points: {kept}. The figures count them.")
        notes += [f"To keep the budget with them, the threshold is {threshold + rise} and not {threshold}."] * (
            rise > 0
        )
        return texts(rise)

    def relabelled(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Titles, tags and levels follow the classes and techniques.yml, but for those that a person has changed."""
        texts, total = dict(texts), read_documents(texts[POINTS_FILE])[0]
        for name in filter(is_signal_file, texts):
            if not self._is_own(name) and provenance(read_documents(texts[name])[0]).get("method") == POINTS:
                texts[name] = with_technique(texts[name], self.job.techniques, is_signal=True)
        classes, marks = (_learned(total).get(key) for key in ("classes", _MARKS))
        if classes and isinstance(classes, list) and isinstance(marks, dict):
            labels = self._labels(list(map(str, classes)))
            now = _marks({key: total.get(key) for key in labels})
            labels = {key: one for key, one in labels.items() if now[key] == marks.get(key) and one != total.get(key)}
            if labels:
                marks |= _marks(labels)
                total = {key: value for key, value in (total | labels).items() if value is not None}
                texts[POINTS_FILE] = edited(texts[POINTS_FILE], [total, *read_documents(texts[POINTS_FILE])[1:]])
        return texts

    def _is_own(self, file: str) -> bool:
        return self.job.current is not None and self.job.current.pack.is_own(file)

    def _stays(self, file: str, text: str) -> bool:
        """A learned signal is written anew if it is now a sign of something else, such as an attack for innocence."""
        if file not in self.old_texts or self._is_own(file):
            return file in self.old_texts
        old, new = (provenance(read_documents(each)[0]) for each in (self.old_texts[file], text))
        return not self.scored.theirs and all(old.get(key) == new.get(key) for key in ("class", "also_catches"))

    def _signals(self) -> list[tuple[str, str, str]]:
        """What each is known by, the start of its file's name, and its text."""
        if self.scored.theirs:
            theirs = self.scored.theirs
            return [(str(rule.document.get("id") or rule.title), _name(rule.title), _copy(rule)) for rule in theirs]
        found, card = self.scored.found, self.scored.card
        # One that mostly hits benign events is no sign of any one attack, so it gets neither its name nor its tags.
        named = [
            replace(rule, attack=_WEAK, also_catches=[]) if points > 0 and rule.precision < 0.5 else rule
            for rule, points in zip(found.rules, card.points, strict=True)
        ]
        signals, has_one_class = [], len(self.dataset.training.class_names) == 2
        for learned, rule, points in zip(named, self.job.written(named, self.dataset), card.points, strict=True):
            (body,), schema = read_documents(rule.text), self.dataset.schema_of(learned.logsource)
            what = in_words(learned.condition, schema, self.dataset.derived)
            body["description"] = f"{'Takes points off' if learned.attack == INNOCENT else 'Adds points for'} {what}."
            body |= {"level": "informational", "falsepositives": [f"Any, as it alerts only through {POINTS_FILE}"]}
            name = Path(rule.file).stem.rpartition("_")[0]
            is_rule = points >= card.threshold and learned.attack != _WEAK and not learned.also_catches
            if not is_rule or size_of(learned.condition) == 1 or has_one_class:
                name = _name(*traits(learned.condition, schema, self.dataset.derived))
            signals.append((rule.id, name, silenced(edited(rule.text, [body]))))
        return signals

    def _classes(self) -> list[str]:
        """Those that the sum catches, which give it its title and tags."""
        found, card = self.scored.found, self.scored.card
        training = (found.kinds[0] if found.kinds else found).dataset.training
        tally = ErrorCounter(training)
        caught = tally.by_class(card.case_sums(tally) >= card.threshold)
        places = notable_classes(caught, tally.class_totals) or [1 + int(caught[1:].argmax())]
        return [training.class_names[at] for at in places]

    def _labels(self, classes: Sequence[str]) -> dict[str, Any]:
        technique = self.job.techniques.of_all(classes)
        title = f"Points for {first_few([shortened(name, 40) for name in classes], 3)}"
        return {"title": title, "tags": list(technique.tags) or None, "level": technique.level}

    def _header(self, signals: Mapping[str, str], classes: Sequence[str]) -> dict[str, Any]:
        bodies, labels = [read_documents(text)[0] for text in signals.values()], self._labels(classes)
        identity = " ".join(sorted(str(body.get("id") or body.get("title")) for body in bodies))
        header = {
            "title": labels["title"],
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, identity)),
            "status": "experimental",
            "description": f"Adds up signals, with points learned from {'synthetic ' * self.job.synthetic}events.",
            "date": date.today(),
        }
        return {key: value for key, value in (header | labels).items() if value}

    def _sum(self, header: Mapping[str, Any], points: Mapping[str, int], threshold: int, fixed: bool) -> str:
        plain = {source: name for name, source in self.dataset.fields.source_names.items()}
        by = [plain.get(field, field) for field in self.scored.found.by]
        return points_text(header, points, threshold, group_by=by, seconds=self.job.settings.seconds, fixed=fixed)


_LEARNED_KEYS = (*WINDOW_KEYS, "threshold", "points", "rulegen")


def _with_comments(new: str, old: str) -> str:
    """People note there why they changed the points."""
    own, documents = _HEADING.sub("", old), read_documents(new)
    if new == old or "#" not in own or len(read_documents(own)) != len(documents):
        return new
    return "".join(_HEADING.findall(new)) + edited(own, documents)


def _learned(total: Mapping[str, Any]) -> Mapping[str, Any]:
    learned = provenance(total).get(LEARNED)
    return learned if isinstance(learned, Mapping) else {}


def _marks(labels: Mapping[str, Any]) -> dict[str, str]:
    return {key: digest(repr(value).encode())[-8:] for key, value in labels.items()}


def _copy(rule: Rule) -> str:
    """Its filters go in its file, for it alone, so that they change and leave with it."""
    body = {**rule.document, **({"derived": [one.entry for one in rule.derived]} if rule.derived else {})}
    name = str(body.get("id") or body.setdefault("name", rule.title))
    filters = [{**one.document, "filter": {**one.document["filter"], "rules": [name]}} for one in rule.filters]
    for one in (one for one in filters if "id" in one):
        one["id"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{one['id']} {name}"))
    return "---\n".join([silenced(yaml_text(body)), *map(yaml_text, filters)])


def _name(*phrases: str) -> str:
    """As many whole phrases as fit, and a word on any others. Only the first is ever cut."""
    names = [ascii_words(" ".join(phrases[: at + 1]).replace(",", "")) for at in range(len(phrases))] or [""]
    name = max((one for one in names if len(one) <= _NAME_LENGTH), key=len, default=names[0])
    short = textwrap.shorten(name.replace("_", " "), _NAME_LENGTH, placeholder="").replace(" ", "_") or "signal"
    return short if name == names[-1] else f"{short}_and_more"
