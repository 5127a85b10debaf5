import pytest

from rulegen.hunt.graph.build import build_graph
from rulegen.hunt.graph.simulator import ATTACKS, simulate


@pytest.fixture(scope="session")
def simulated_log(tmp_path_factory):
    return simulate(3, attacks=list(ATTACKS), hosts=1, minutes=1).write(
        tmp_path_factory.mktemp("logs") / "sysmon.jsonl"
    )


@pytest.fixture(scope="session")
def simulated_graph(simulated_log):
    return build_graph(simulated_log)
