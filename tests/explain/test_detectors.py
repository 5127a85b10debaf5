import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from rulegen.core.errors import BadInput
from rulegen.core.features import Feature
from rulegen.core.table import Numbers, Table
from rulegen.explain.detectors import Detector, as_detector
from rulegen.explain.engine import Explainer
from rulegen.explain.onnx_detector import onnx_detector
from rulegen.explain.surrogate import black_box_labels, surrogate_tree

FEATURES = tuple(Feature(name, "number") for name in "abc")
BENIGN = np.random.default_rng(0).normal(size=(200, 3))
ROWS = np.concatenate([BENIGN, BENIGN + np.array([0, 6, 0])])
LABELS = np.repeat(["benign", "attack"], 200)  # the benign class sorts last


def explain(detector, **options):
    return Explainer(detector, FEATURES, BENIGN, {}, b"key").explain(np.array([[0, 6, 0]]), **options)[0]


@pytest.mark.parametrize(
    "train",
    [
        lambda: LogisticRegression().fit(ROWS, LABELS),
        lambda: LinearSVC().fit(ROWS, LABELS),
        lambda: LinearSVC().fit(ROWS, LABELS == "attack"),
        lambda: LinearSVC().fit(ROWS, np.where(ROWS[:, 1] > 7, "scan", LABELS)),
        lambda: LinearRegression().fit(ROWS, LABELS == "attack"),
        lambda: IsolationForest(n_estimators=20, random_state=0).fit(BENIGN),
    ],
)
def test_an_estimator_is_pushed_towards_the_alert_by_the_odd_feature(train):
    weights = explain(train()).weights
    assert weights[1] > 2 * np.abs(weights[[0, 2]]).max()


def test_classes_with_no_plain_benign_one_need_it_named():
    estimator = LogisticRegression().fit(ROWS, np.repeat(["quiet", "loud"], 200))
    with pytest.raises(BadInput, match="loud, quiet"):
        as_detector(estimator)
    assert explain(as_detector(estimator, benign="quiet")).score > 0.9


def save_onnx(path, shape, weights, activation="Sigmoid"):
    import onnx
    from onnx import helper, numpy_helper

    nodes = [
        helper.make_node("Flatten", ["events"], ["rows"]),
        helper.make_node("MatMul", ["rows", "weights"], ["sums"]),
        helper.make_node(activation, ["sums"], ["scores"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)]
        for name, sizes in (("events", shape), ("scores", None))
    ]
    graph = helper.make_graph(nodes, "detector", *ends, [numpy_helper.from_array(np.float32(weights), "weights")])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


@pytest.mark.parametrize(
    ("shape", "weights", "activation"),
    [
        (["n", 3], [[0], [1], [0]], "Sigmoid"),
        ([1, 3], [[0], [1], [0]], "Sigmoid"),
        (["n", 1, 3], [[0], [1], [0]], "Sigmoid"),
        (["n", 3], [[0, 0], [0, 1], [0, 0]], "Softmax"),
    ],
)
def test_an_onnx_model_is_explained_as_the_same_function_is(tmp_path, shape, weights, activation):
    found = explain(onnx_detector(save_onnx(tmp_path / "m.onnx", shape, weights, activation)))
    assert found.weights[1] > 0.4
    np.testing.assert_allclose(found.weights, explain(lambda rows: 1 / (1 + np.exp(-rows[:, 1]))).weights, atol=1e-5)


def test_an_onnx_model_with_history(tmp_path):
    detector = onnx_detector(save_onnx(tmp_path / "m.onnx", ["n", 4, 3], np.eye(12)[:, [8]]))
    history = explain(detector, earlier=[np.full((5, 3), 6)]).history
    assert (history.window, np.argwhere(history.weights).tolist()) == (2, [[0, 2]])


def test_a_wrong_onnx_file_is_named(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    with pytest.raises(BadInput, match=r"text\.onnx cannot be read"):
        onnx_detector(tmp_path / "text.onnx")
    with pytest.raises(BadInput, match="reads 2 features, not 3"):
        explain(onnx_detector(save_onnx(tmp_path / "m.onnx", ["n", 2], [[1], [1]])))


def table_of(rows):
    return Table(len(rows), {name: Numbers(column) for name, column in zip("abc", rows.T, strict=True)})


def test_labels_of_a_black_box_with_history_follow_the_tables_order():
    labels = black_box_labels(Detector(lambda windows: windows[:, 0, 1], 2), table_of(ROWS), FEATURES, threshold=3)
    assert labels.codes[1:].tolist() == (ROWS[:-1, 1] > 3).tolist()


def test_a_black_box_is_distilled_into_a_rule(tmp_path):
    from rulegen.learning.learn import learn

    rows = np.random.default_rng(1).uniform(0, 100, (1500, 3)).round()
    labels = black_box_labels(lambda values: values[:, 1] > 80, table_of(rows), FEATURES)
    frame = pd.DataFrame(rows, columns=list("abc")).assign(label=np.array(labels.values)[labels.codes])
    learn(frame, label="label", out=tmp_path / "pack", max_fpr=1)
    (rule,) = (yaml.safe_load(file.read_text()) for file in (tmp_path / "pack" / "rules").glob("*.yml"))
    ((test, bound),) = rule["detection"]["selection"].items()
    assert test.startswith("b|gt")
    assert 80 <= bound <= 81


def test_a_surrogates_fidelity_is_measured_on_rows_it_did_not_see():
    assert surrogate_tree(lambda rows: rows[:, 1] > 3, ROWS, BENIGN).fidelity > 0.9
    assert surrogate_tree(lambda rows: np.sin(1e4 * rows[:, 1]), ROWS, BENIGN).fidelity < 0.1
