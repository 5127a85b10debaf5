import gzip
import json
import subprocess
import sys

import pytest

from rulegen.cli.main import main
from rulegen.data.simulator import simulate


@pytest.fixture(scope="module")
def flows():
    return simulate(5000, 0).to_pandas()


def test_learn_backtest_and_compile(flows, tmp_path, capsys):
    data, pack = str(tmp_path / "flows.csv.gz"), str(tmp_path / "pack")
    flows.to_csv(data, index=False)
    assert main(["learn", data, "--label", "LABEL", "--for", "cim", "--max-fpr", "0.01", "--out", pack, "--json"]) == 0
    rules = json.loads(capsys.readouterr().out)["rules"]
    assert main(["backtest", pack, data, "--label", "label", "--fail-under", "recall=0.8"]) == 0
    capsys.readouterr()
    assert main(["compile", pack, "--target", "spl", "--schema", "cim"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == len(rules)


def test_a_budget_exceeded_writes_the_pack_and_fails_the_gate(flows, tmp_path, capsys):
    flows.to_csv(tmp_path / "train.csv", index=False)
    flows.assign(label=flows.label.where(flows.label != "port-scan", "benign")).to_csv(
        tmp_path / "test.csv", index=False
    )
    arguments = [
        tmp_path / "train.csv",
        "--test",
        tmp_path / "test.csv",
        "--label",
        "label",
        "--out",
        tmp_path / "pack",
    ]
    assert main(["learn", *map(str, arguments)]) == 1
    assert "exceeded" in capsys.readouterr().out
    assert list((tmp_path / "pack" / "rules").iterdir())


def test_a_cut_off_file_gets_one_message(flows, tmp_path, capsys):
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(flows.to_csv().encode())[:20_000])
    assert main(["learn", str(tmp_path / "cut.csv.gz"), "--label", "label", "--out", str(tmp_path / "pack")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "cut.csv.gz" in line
    assert not (tmp_path / "pack").exists()


def test_the_demo_says_synthetic_wherever_it_shows(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "pack")]) == 0
    assert "synthetic" in capsys.readouterr().out
    shown = [*(tmp_path / "pack").glob("re*.*"), *(tmp_path / "pack" / "rules").iterdir()]
    assert len(shown) > 6
    assert all("synthetic" in path.read_text().lower() for path in shown)


def test_help_imports_nothing_heavy():
    script = "import sys; from rulegen.cli.main import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "learn" in loaded
    assert not {"numpy", "pyarrow", "sigma", "yaml", "rich"} & set(loaded)
