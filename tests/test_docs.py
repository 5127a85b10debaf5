import re
from pathlib import Path

import pytest

from rulegen.rules.compile import compile_rules
from tests.learned_examples import sigma_check, sigma_convert

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "sigma_rules" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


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
