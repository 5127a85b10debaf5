"""ASGL-O and its peers. Each gives (alerts, columns) of weights, for a subject, some of its alerts and a seed."""

import numpy as np

from benchmarks.explain_subjects import Subject
from rulegen.explain.engine import Attribution, Explainer
from rulegen.explain.groups import membership

BACKGROUND_ROWS = 50


def members(subject: Subject) -> tuple[list[str], np.ndarray]:
    """The groups of one step, and the columns of each step's groups."""
    names, matrix = membership(subject.groups, [feature.name for feature in subject.features])
    return names, np.kron(np.eye(subject.steps), matrix)


def attributions(subject: Subject, alerts: np.ndarray, seed: int) -> list[Attribution]:
    width = len(subject.features)
    explainer = Explainer(
        subject.detector, subject.features, subject.reference[:, -width:], subject.groups, b"%d" % seed
    )
    windows = alerts.reshape(len(alerts), -1, width)
    return explainer.explain(windows[:, -1], earlier=list(windows[:, :-1]))


def asgl_o(subject: Subject, alerts: np.ndarray, seed: int) -> np.ndarray:
    """Alone among the methods, it has group weights of its own, which follow the columns."""
    names, matrix = members(subject)
    weights, group_weights = np.zeros(alerts.shape), np.zeros((len(alerts), len(matrix)))
    for row, found in enumerate(attributions(subject, alerts, seed)):
        own = found.history.weights.ravel() if found.history else found.weights
        steps = found.history.group_weights if found.history else [found.group_weights]
        weights[row, -len(own) :] = own
        group_weights[row, -len(steps) * len(names) :] = [step.get(name, 0) for step in steps for name in names]
    return np.hstack([weights, group_weights])


def sgl(subject: Subject, alerts: np.ndarray, seed: int) -> np.ndarray:
    """As xNIDS does it: 200 samples, and 5 folds of 10 penalties. A feature is in its first group only."""
    from asgl import Regressor
    from sklearn.model_selection import GridSearchCV

    random, partition, weights = np.random.default_rng(seed), members(subject)[1].argmax(axis=0), []
    for alert in alerts:
        kept = random.random((200, len(alert))) < 0.5
        scores = subject.score(np.where(kept, alert, random.choice(subject.reference, 200)))
        model = Regressor(model="lm", penalization="sgl", alpha=0.5)
        search = GridSearchCV(model, {"lambda1": np.geomspace(1e-4, 0.1, 10)}, cv=5, scoring="neg_mean_squared_error")
        weights.append(np.ravel(search.fit(kept.astype(float), scores, group_index=partition).best_estimator_.coef_))
    return np.array(weights)


def lime(subject: Subject, alerts: np.ndarray, seed: int) -> np.ndarray:
    from lime.lime_tabular import LimeTabularExplainer

    codes = [index for index, feature in enumerate(subject.features * subject.steps) if not feature.is_ordered]
    explainer = LimeTabularExplainer(
        np.nan_to_num(subject.reference), mode="regression", categorical_features=codes, random_state=seed
    )
    weights = np.zeros(alerts.shape)
    for row, alert in enumerate(np.nan_to_num(alerts)):
        for column, weight in explainer.explain_instance(alert, subject.score).local_exp[1]:
            weights[row, column] = weight
    return weights


def _background(subject: Subject, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(subject.reference, BACKGROUND_ROWS, replace=False)


def kernel_shap(subject: Subject, alerts: np.ndarray, seed: int) -> np.ndarray:
    import shap

    np.random.seed(seed)
    return shap.KernelExplainer(subject.score, _background(subject, seed)).shap_values(alerts, silent=True)


def tree_shap(subject: Subject, alerts: np.ndarray, seed: int) -> np.ndarray:
    import shap

    assert subject.forest is not None
    columns = subject.forest.columns
    explainer = shap.TreeExplainer(
        subject.forest.estimator, columns.encode(_background(subject, seed)), feature_perturbation="interventional"
    )
    values = explainer.shap_values(columns.encode(alerts), check_additivity=False)[..., 1]
    return values @ np.eye(alerts.shape[1])[columns.feature]


METHODS = {"ASGL-O": asgl_o, "SGL (asgl)": sgl, "LIME": lime, "KernelSHAP": kernel_shap, "TreeSHAP": tree_shap}
