"""The methods that propose rules. Each gives candidates for every attack class, and may run beside the others."""

from collections.abc import Callable

from rulegen.mining.candidates import Candidate
from rulegen.mining.method_input import MethodInput
from rulegen.mining.methods import anchors, explainer, paths, shap, static

METHODS: dict[str, Callable[[MethodInput], list[Candidate]]] = {
    "paths": paths.propose,
    "shap": shap.propose,
    "anchors": anchors.propose,
    "explainer": explainer.propose,
    "static": static.propose,
}

__all__ = ["METHODS", "MethodInput"]
