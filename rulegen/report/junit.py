"""A backtest's examples and gates as JUnit XML, which CI systems show as tests."""

from collections.abc import Sequence
from xml.etree import ElementTree

from rulegen.core.printable import printable
from rulegen.rules.example_checks import ExampleResult
from rulegen.rules.gates import GateResult


def junit_xml(examples: Sequence[ExampleResult], gates: Sequence[GateResult]) -> bytes:
    suites: dict[tuple[str, str], list[tuple[str, str | None]]] = {}
    for example in examples:
        suites.setdefault((example.title, example.path), []).append((example.name, example.failure))
    for one in gates:
        suites.setdefault(("Gates", ""), []).append((str(one.gate), None if one.passed else f"It is {one.value:.6g}."))
    root = ElementTree.Element("testsuites", _totals([case for cases in suites.values() for case in cases]))
    for (title, path), cases in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(cases), name=printable(title))
        for name, failure in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=printable(title), name=name)
            if path:
                case.set("file", printable(path))
            if failure:
                ElementTree.SubElement(case, "failure", message=printable(failure)).text = printable(failure)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _totals(cases: Sequence[tuple[str, str | None]]) -> dict[str, str]:
    return {"tests": str(len(cases)), "failures": str(sum(bool(failure) for _, failure in cases)), "errors": "0"}
