"""From the user's files to training rows and test rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from rulegen.core.derived import Derived, with_derived
from rulegen.core.errors import BadInput
from rulegen.core.features import Feature, feature_matrix
from rulegen.core.progress import Progress
from rulegen.core.schemas import Schema, recognise
from rulegen.core.table import Table, Texts
from rulegen.data.arrow import to_table
from rulegen.data.buffers import from_numpy
from rulegen.data.cases import UNLABELLED, Cases
from rulegen.data.derive import related_pairs
from rulegen.data.events import event_entities, event_times
from rulegen.data.guard import FieldChoice, choose_fields
from rulegen.data.labels import Labeller, require_both_classes
from rulegen.data.profiles import load_target
from rulegen.data.read import Data, Events, ReadOptions, read_events
from rulegen.data.split import contradictions, row_keys, split, stratified_sample
from rulegen.learning.settings import Settings
from rulegen.mining.training import TrainingSet

MAX_TRAINING_ROWS = 300_000
MAX_TRAINING_CELLS = 20_000_000
MAX_BACKGROUND_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Part:
    """Labelled events, with when they happened and who acted, where the data says."""

    arrow: pa.Table
    cases: Cases
    times: np.ndarray | None
    entities: Texts | None

    @cached_property
    def table(self) -> Table:
        return to_table(self.arrow)

    def take(self, rows: np.ndarray) -> "Part":
        if np.array_equal(rows, np.arange(len(self.cases.classes))):
            return self
        return Part(
            self.arrow.take(from_numpy(rows)),
            self.cases.take(rows),
            None if self.times is None else self.times[rows],
            self.entities and Texts(self.entities.codes[rows], self.entities.values),
        )

    def labelled(self) -> "Part":
        return self.take(np.flatnonzero(self.cases.classes != UNLABELLED))


@dataclass(frozen=True, eq=False)
class Dataset:
    events: Events
    schema: Schema | None
    fields: FieldChoice
    derived: tuple[Derived, ...]
    train: Part  # the rows that are learned from, in time order, with weights that restore any left out
    training_rows: int  # before sampling
    test: Part
    split: str
    unlabelled_rows: int
    background: Table | None
    notes: list[str]

    @property
    def features(self) -> tuple[Feature, ...]:
        return (*self.fields.features, *(Feature(field.name, "number") for field in self.derived))

    def values(self, table: Table) -> np.ndarray:
        return feature_matrix(self.features, with_derived(table, self.derived))

    @cached_property
    def training(self) -> TrainingSet:
        cases, rows = self.train.cases, self.train.table.rows
        weights = np.ones(rows) if cases.weights is None else cases.weights
        ids = np.arange(rows) if cases.ids is None else cases.ids
        return TrainingSet(self.features, self.values(self.train.table), cases.classes, cases.names, weights, ids)

    @cached_property
    def test_values(self) -> np.ndarray:
        return self.values(self.test.table)


def prepare(
    data: Data, test: Data | None, background: Data | None, settings: Settings, options: ReadOptions, progress: Progress
) -> Dataset:
    target = load_target(settings.target) if settings.target else None
    options = replace(options, verbatim=(*options.verbatim, settings.label))
    events = read_events(data, options=options, progress=progress)
    progress("Choosing fields", None)
    schema = recognise(events.table.columns)
    notes = list(events.notes)
    labeller = Labeller(settings.label, settings.benign, settings.weight)

    def part_of(events: Events) -> Part:
        cases = labeller.cases(events.table)
        if cases.weights is not None:
            cases = replace(cases, classes=np.where(cases.weights > 0, cases.classes, UNLABELLED))
        times = _times(events.table, schema, options, settings, notes)
        return Part(events.arrow, cases, times, event_entities(events.table, schema))

    def fields_of(part: Part) -> FieldChoice:
        barred = {settings.weight: "the weight"} if settings.weight else {}
        use, ignore, label = settings.use, settings.ignore, settings.label
        return choose_fields(
            part.table, part.cases, schema, label=label, use=use, ignore=ignore, target=target, barred=barred
        )

    whole = part_of(events)
    require_both_classes(whole.cases, settings.label)
    notes += labeller.notes
    if test is None:
        train, held_out, method = _split(whole, fields_of(whole), settings, notes)
    else:
        test_events = read_events(test, options=options)
        train, held_out = whole.labelled(), part_of(test_events).labelled()
        # The test data may bring classes of its own.
        train = replace(train, cases=replace(train.cases, names=held_out.cases.names))
        method = f"Measured on {', '.join(test_events.sources)}."
        notes += test_events.notes
    sample = _in_time_order(_sampled(train, settings.seed))
    fields = fields_of(sample)
    if test is not None:
        _require_fields(held_out.table, fields, "--test")
    return Dataset(
        events=events,
        schema=schema,
        fields=fields,
        derived=tuple(related_pairs(fields.features, schema)) if settings.derive else (),
        train=sample,
        training_rows=train.table.rows,
        test=held_out,
        split=method,
        unlabelled_rows=int(np.count_nonzero(whole.cases.classes == UNLABELLED)),
        background=None if background is None else _background(background, fields, options, settings.seed),
        notes=list(dict.fromkeys(notes + fields.notes)),
    )


def _times(
    table: Table, schema: Schema | None, options: ReadOptions, settings: Settings, notes: list[str]
) -> np.ndarray | None:
    try:
        return event_times(table, schema, options)
    except BadInput as error:
        if settings.split != "random":
            raise BadInput(f"{error} Or go without times: --split random.") from error
        notes.append(f"Times are not used. {error}")
        return None


def _split(whole: Part, fields: FieldChoice, settings: Settings, notes: list[str]) -> tuple[Part, Part, str]:
    keys = row_keys(feature_matrix(fields.features, whole.table))
    if contradicted := contradictions(keys, whole.cases):
        notes.append(
            f"{contradicted:,} rows have a twin with the opposite label on the fields learned from, "
            "so no rule can get all of them right."
        )
    parts = split(whole.cases, times=whole.times, duplicates=keys, how=settings.split, seed=settings.seed)
    notes += parts.notes
    return whole.take(parts.train), whole.take(parts.test), parts.method


def _sampled(train: Part, seed: int) -> Part:
    limit = min(MAX_TRAINING_ROWS, MAX_TRAINING_CELLS // train.arrow.num_columns)
    if train.table.rows <= limit:
        return train
    rows, weights = stratified_sample(train.cases, limit, seed)
    sample = train.take(rows)
    return replace(sample, cases=replace(sample.cases, weights=weights))


def _in_time_order(part: Part) -> Part:
    return part if part.times is None else part.take(np.argsort(part.times, kind="stable"))


def _background(data: Data, fields: FieldChoice, options: ReadOptions, seed: int) -> Table:
    arrow = read_events(data, options=options).arrow
    rows = np.sort(np.random.default_rng(seed).permutation(arrow.num_rows)[:MAX_BACKGROUND_ROWS])
    table = to_table(arrow.take(from_numpy(rows)))
    _require_fields(table, fields, "--background")
    return table


def _require_fields(table: Table, fields: FieldChoice, option: str) -> None:
    """A few may be absent, as JSON logs leave out fields that are never set."""
    absent = [source for name, source in fields.source_names.items() if table.get(name) is None]
    if 2 * len(absent) > len(fields.source_names):
        raise BadInput(
            f"The {option} data lacks most fields of the training data ({', '.join(absent[:5])}). "
            "Give it events in the same format."
        )
    if not table.rows:
        raise BadInput(f"The {option} data has no labelled rows. Check its labels.")
