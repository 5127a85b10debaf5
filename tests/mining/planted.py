"""Made-up training sets whose attacks follow known rules."""

from dataclasses import replace

import numpy as np

from rulegen.core.features import Feature
from rulegen.mining.candidates import Bound, Levels, Presence, passes_all
from rulegen.mining.training import TrainingSet

SIZE, RATE, PORT, FLAG, REPLY, NOISE = range(6)
PORTS = (22.0, 23.0, 53.0, 80.0, 443.0, 8080.0)
FEATURES = (
    Feature("size", "number"),
    Feature("rate", "number"),
    Feature("port", "code", PORTS),
    Feature("flag", "flag", (False, True)),
    Feature("reply", "number"),
    Feature("noise", "number"),
)
RULES = {
    1: (Bound(SIZE, True, 70), Bound(RATE, False, 30)),
    2: (Levels(PORT, (1,)), Levels(FLAG, (1,))),
    3: (Presence(REPLY, False), Bound(RATE, True, 80)),
}


def training_set(features, values, classes, weights=None, cases=None):
    classes = np.asarray(classes, dtype=int)
    return TrainingSet(
        tuple(features),
        np.asfortranarray(values, dtype=float),
        classes,
        ("benign", *(f"attack {label}" for label in range(1, classes.max() + 1))),
        np.ones(len(classes)) if weights is None else np.asarray(weights, dtype=float),
        np.arange(len(classes)) if cases is None else cases,
    )


def numbers(count):
    return [Feature(f"x{index}", "number") for index in range(count)]


def mixed(rows=6000, seed=0):
    """Numbers, a code with unnamed values, a flag, missing values, huge values and uneven weights."""
    random = np.random.default_rng(seed)
    values = random.uniform(0, 100, (rows, len(FEATURES)))
    values[:, PORT] = random.integers(len(PORTS) + 1, size=rows)
    values[:, FLAG] = random.random(rows) < 0.3
    values[:, NOISE] = random.choice([-1e300, -1.5, 0, 2.5, 1e40, 1e300], rows)
    for feature, share in ((REPLY, 0.25), (PORT, 0.05), (NOISE, 0.1)):
        values[random.random(rows) < share, feature] = np.nan
    classes = np.select([passes_all(rule, values) for rule in RULES.values()], list(RULES))
    return training_set(FEATURES, values, classes, weights=random.choice([1, 1, 2], rows))


def noisy(rows=3000, seed=0):
    """`mixed` with one label in ten wrong, which makes deep trees that split on everything."""
    training = mixed(rows, seed)
    flipped = np.random.default_rng(seed + 1).random(rows) < 0.1
    return replace(training, classes=np.where(flipped, training.classes == 0, training.classes))


def f1(tests, training, attack):
    """Against the benign rows."""
    hit = passes_all(tests, training.values)
    caught, false_hits = hit[training.classes == attack].sum(), hit[training.classes == 0].sum()
    return 2 * caught / (caught + false_hits + (training.classes == attack).sum())
