"""The whole story on synthetic traffic."""

from dataclasses import dataclass

from rulegen.core.progress import Progress, silent
from rulegen.data.simulator import simulate
from rulegen.learning.learn import LearnResult, PathLike, learn
from rulegen.rules.backtest import BacktestResult, backtest
from rulegen.rules.compile import CompileResult, compile_rules

FLOWS = 60_000


@dataclass(frozen=True)
class Demo:
    learned: LearnResult
    backtest: BacktestResult  # on traffic that was simulated apart
    compiled: CompileResult


def demo(out: PathLike | None = None, *, seed: int = 0, progress: Progress = silent) -> Demo:
    learned = learn(simulate(FLOWS, seed), label="label", out=out, seed=seed, synthetic=True, progress=progress)
    fresh = backtest(learned.rules, simulate(FLOWS, seed + 1), label="label")
    return Demo(learned, fresh, compile_rules(learned.rules, "spl"))
