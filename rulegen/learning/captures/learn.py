"""`learn --attack --baseline` from end to end."""

from dataclasses import replace

from rulegen.data.read import Data, ReadOptions
from rulegen.learning.captures.findings import capture_warnings, shortlist_findings
from rulegen.learning.captures.mine import as_learned, mine_captures
from rulegen.learning.captures.reading import read_captures
from rulegen.learning.captures.scene import Scene
from rulegen.learning.dataset import Dataset
from rulegen.learning.mine import Mined
from rulegen.learning.reporting import Run, report_on
from rulegen.report.document import LearnReport
from rulegen.rules.load import RuleSet


def learn_from_captures(
    attack: Data, baseline: Data, options: ReadOptions, run: Run
) -> tuple[Dataset, Mined, LearnReport, RuleSet]:
    captures = read_captures(attack, baseline, options, run.settings.seed, run.progress)
    run.progress("Choosing fields", None)
    scene = Scene.of(captures, run.settings)
    found = mine_captures(scene, run.progress)
    learned, count = list(map(as_learned, found.leads)), len(found.mined.selection.rules)
    report, rules = report_on(found.dataset, found.mined, learned[:count], run)
    report = replace(
        report,
        data=replace(report.data, fields=[*(feature.name for feature in scene.fields.features), *scene.texts]),
        shortlist=shortlist_findings(scene, found.leads, run.written(learned, found.dataset), count),
        warnings=[*capture_warnings(captures), *report.warnings],
    )
    return found.dataset, found.mined, report, rules
