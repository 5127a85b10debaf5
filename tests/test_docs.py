import os
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rulegen.cli.main import rulegen
from rulegen.rules.compile import compile_rules
from tests.learned_examples import sigma_check, sigma_convert

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "sigma_rules" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_tutorial_runs(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    run = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for said in ("loses 0 of", "No fault in", "1 match for lsass-dump", "Looks like a port scan"):
        assert said in run.stdout
    for file in ("pack/report.html", "rules.xml", "rulegen.tgz", "hunt.html", "timeline.html"):
        assert (tmp_path / file).stat().st_size


def test_the_reference_is_current():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert text == runpy.run_path(str(ROOT / "docs" / "reference.py"))["renewed"](), "Run `make reference`."
    functions = dict(re.findall(r"^\| `([a-z-]+)` \| `([\w.]+)` \|$", text, re.MULTILINE))
    assert list(functions) == rulegen.list_commands(click.Context(rulegen))
    assert all(callable(pkgutil.resolve_name(name)) for name in functions.values())


def test_the_python_example_runs(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "learn.md").read_text(), re.DOTALL)
    exec(example, {})
    assert "'recall': 0.9" in capsys.readouterr().out


@pytest.mark.parametrize("folder", sorted(path.name for path in (ROOT / "sigma_rules").iterdir() if path.is_dir()))
def test_stock_sigma_accepts_the_example_rules(folder):
    rules = [path for path in (ROOT / "sigma_rules" / folder).iterdir() if path.name != "pipeline.yml"]
    assert "Found 0 errors, 0 condition errors" in sigma_check(*rules).output
    assert sigma_convert("--without-pipeline", *rules).exit_code == 0
    assert len(compile_rules(rules, "spl").queries) == len(rules)
