"""How much evidence there is for each attack class, and how much of it the rules catch."""

import numpy as np

from rulegen.data.episodes import episodes
from rulegen.data.split import row_keys
from rulegen.learning.lineup import Member
from rulegen.learning.measure import Measured
from rulegen.mining.selection.per_class import FAIR_RECALL
from rulegen.mining.selection.selector import Selection
from rulegen.report.document import ClassFindings, ExistingFindings
from rulegen.rules.confusion import share
from rulegen.rules.uncertainty import rate_interval


def class_findings(
    measured: Measured,
    selection: Selection,
    members: list[Member],
    existing: ExistingFindings | None,
    shown_fields: list[str],
) -> list[ClassFindings]:
    dataset = measured.dataset
    train, test = dataset.train, dataset.test
    classes = np.append(train.cases.classes, test.cases.classes)
    # Test rows that were not probed count as distinct.
    test_keys = np.arange(test.rows, dtype=np.uint64)
    test_keys[dataset.probe.rows] = measured.probe_keys
    keys = np.append(row_keys(dataset.training.values), test_keys)
    times = None if train.times is None or test.times is None else np.append(train.times, test.times)
    entities = train.entities.joined(test.entities) if train.entities and test.entities else None
    episode = None if times is None else episodes(classes, times, entities)
    if train.cases.ids is not None and test.cases.ids is not None:
        episode = np.append(train.cases.ids, test.cases.ids)
    test_groups = (keys if episode is None else episode)[len(train.cases.classes) :]

    covered = {one.name for one in existing.classes if one.after >= FAIR_RECALL * one.cases} if existing else set()
    findings = []
    for attack, name in list(enumerate(test.cases.names))[1:]:
        own, tested = classes == attack, test.cases.classes == attack
        trained_cases, test_cases = measured.training.tally.cases[attack], measured.test.tally.cases[attack]
        training_recall = share(measured.training.tally.caught[attack], trained_cases)
        recall = share(measured.test.tally.caught[attack], test_cases)
        findings.append(
            ClassFindings(
                name=name,
                training_cases=round(trained_cases),
                test_cases=round(test_cases),
                distinct_rows=len(np.unique(keys[own])),
                episodes=None if episode is None else len(np.unique(episode[own])),
                entities=None if entities is None else len(np.unique(entities.codes[own & (entities.codes >= 0)])),
                training_recall=training_recall,
                recall=recall,
                recall_interval=None if recall is None else rate_interval(recall, test_groups[tested]),
                rules=sum(
                    one.selected.attack == attack if one.selected else one.learned.attack == name for one in members
                ),
                why_low=None if name in covered else _why_low(training_recall, recall, selection.why_low.get(attack)),
                missed=measured.sample_events(tested & ~measured.any_hit, shown_fields),
            )
        )
    return findings


def _why_low(training_recall: float | None, recall: float | None, in_training: str | None) -> str | None:
    best_known = training_recall if recall is None else recall
    if best_known is None or best_known >= FAIR_RECALL:
        return None
    if training_recall is None:
        return "it is not in the training data"
    if training_recall >= FAIR_RECALL:
        return f"{training_recall:.0%} of it is caught in training, but its test cases look different"
    return in_training or "no proposed rule for it fits the budget and the size limit"
