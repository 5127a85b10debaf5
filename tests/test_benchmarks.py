import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_benchmark_loads():
    modules = [f"benchmarks.{path.stem}" for path in sorted((ROOT / "benchmarks").glob("*.py"))]
    assert "benchmarks.__main__" in modules
    done = subprocess.run([sys.executable, "-c", "import " + ", ".join(modules)], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
