from benchmarks.paper import evaluate
from tests.mining.planted import mixed

MCC = 5


def test_mined_rules_label_rows_better_than_static_ones():
    figures = evaluate(mixed(), mixed(seed=1), seed=0)
    assert min(figures[method][MCC] for method in ("paths", "shap", "anchors")) > 0.9
    assert figures["static"][MCC] < 0.7
