"""The methods that propose rules. Each gives candidates for every attack class, and may run beside the others."""

from collections.abc import Callable
from dataclasses import replace

from rulegen.mining.candidates import Bound, Candidate, Test
from rulegen.mining.method_input import MethodInput
from rulegen.mining.methods import anchors, explainer, fism, lism, paths, shap, static

Method = Callable[[MethodInput], list[Candidate]]


def _with_sizes(method: Method) -> Method:
    """Gives each bound the size of its feature, which the methods need not know of."""

    def propose(given: MethodInput) -> list[Candidate]:
        def sized(test: Test) -> Test:
            return replace(test, size=given.training.features[test.feature].size) if isinstance(test, Bound) else test

        return [replace(candidate, tests=tuple(map(sized, candidate.tests))) for candidate in method(given)]

    return propose


METHODS: dict[str, Method] = {
    "paths": _with_sizes(paths.propose),
    "shap": _with_sizes(shap.propose),
    "anchors": _with_sizes(anchors.propose),
    "explainer": _with_sizes(explainer.propose),
    "fism": _with_sizes(fism.propose),
    "lism": _with_sizes(lism.propose),
    "static": _with_sizes(static.propose),
}

__all__ = ["METHODS", "MethodInput"]
