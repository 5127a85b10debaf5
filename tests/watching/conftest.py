import pytest

from rulegen.packets import simulator
from rulegen.packets.pcapng import write_pcapng
from rulegen.watching.watch import watch
from tests.siem.conftest import lab, own_profiles, run, splunk  # noqa: F401


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RULEGEN_SITE_KEY", "test")


@pytest.fixture(scope="session")
def benign(tmp_path_factory):
    path = tmp_path_factory.mktemp("watching") / "benign.pcapng"
    write_pcapng(path, simulator.benign(10_000, 1))
    return path


@pytest.fixture(scope="session")
def model(benign):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RULEGEN_SITE_KEY", "test")
        assert watch(benign, train=benign, save=benign.with_name("model.npz")).alerts == []
    return benign.with_name("model.npz")
