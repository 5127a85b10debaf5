import gzip
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.plain_afterimage import plain_features
from rulegen.packets import simulator
from rulegen.packets.afterimage import FEATURE_NAMES, AfterImage
from rulegen.packets.batch import SECOND, concatenate
from rulegen.packets.simulator import START
from tests.packets.frames import SOUND, pcapng, read
from tests.public_data import public


def columns(*words):
    return [number for number, name in enumerate(FEATURE_NAMES) if any(word in name for word in words)]


def named(features):
    return dict(zip(FEATURE_NAMES, features.T, strict=True))


@pytest.fixture(scope="module")
def traffic():
    attacks = (simulator.port_scan, simulator.arp_scan, simulator.syn_flood, simulator.exfiltration)
    mixed, _ = simulator.mix(
        simulator.benign(2000, rate=5), *(attack(200, start=START + 80 * turn) for turn, attack in enumerate(attacks))
    )
    return mixed


@pytest.mark.parametrize("name", ["mirai-benign.tsv.gz", "mirai-arp-scan.pcap.gz", "synflood-3.pcap.gz"])
def test_all_but_covariance_and_correlation_equal_the_originals(name):
    with gzip.open(public(f"packets/{name.split('.')[0]}.afterimage.csv.gz"), "rt") as file:
        assert tuple(next(file).strip().split(",")) == FEATURE_NAMES
        expected = np.loadtxt(file, delimiter=",")
    features = AfterImage().update(read(public(f"packets/{name}"))[0][:2000])
    same = columns("weight", "mean", "std", "radius", "magnitude")
    assert len(same) == 80
    np.testing.assert_allclose(features[:, same], expected[:, same], rtol=1e-6, atol=1e-6)


def test_a_worked_example():
    packets = simulator.port_scan(4, start=START).take([0, 1, 0, 1, 0])
    packets.time_ns[:] = np.array([10, 10, 11, 11, 12]) * SECOND
    packets.captured[:] = 100, 60, 400, 90, 100
    last = named(AfterImage().update(packets)[-1])
    # At decay 1 the client's sizes weigh 1/4, 1/2 and 1. The residuals are 0, 0, 100, 10 and -600/7.
    mean, variance, peer_mean, peer_variance = 1300 / 7, 900_000 / 49, 80, 200
    covariance = (100 * 10 / 2 - 600 / 7 * 10) / 2.5
    expected = (1.75, mean, variance, np.hypot(variance, peer_variance), np.hypot(mean, peer_mean), covariance)
    assert [last[FEATURE_NAMES[column]] for column in columns("HH_1_")] == pytest.approx(
        [*expected, covariance / np.sqrt(variance * peer_variance)]
    )
    assert last["HH_jit_1_mean"] == pytest.approx(1.5 / 1.75)


def assert_plain_python_agrees(packets):
    features, expected = AfterImage().update(packets), np.array(list(plain_features(packets)))
    # Sums of squares leave rounding errors where a variance is nearly 0, and the correlation divides by it.
    for column in columns("pcc"):
        variance, radius = expected[:, column - 4], expected[:, column - 3]
        unsure = (variance < 1e-2) | (radius**2 - variance**2 < 1e-4)
        expected[unsure, column] = features[unsure, column]
    np.testing.assert_allclose(features, expected, rtol=1e-6, atol=1e-6)
    return features


def test_plain_python_agrees_on_every_column_with_packets_out_of_order(traffic):
    shuffled = traffic.take(slice(None))
    shuffled.time_ns[::7] -= SECOND // 10
    correlations = assert_plain_python_agrees(shuffled)[:, columns("pcc")]
    assert abs(correlations).max() == 1
    assert np.mean((abs(correlations) > 0.01) & (abs(correlations) < 1)) > 0.2


def test_plain_python_agrees_on_every_kind_of_frame(tmp_path):
    packets, _ = read(tmp_path / "x", pcapng([*SOUND.values()] * 3))
    packets.time_ns[:] += packets.id * SECOND // 9
    assert_plain_python_agrees(packets)


@pytest.mark.parametrize("max_streams", [100, 100_000])
def test_batches_change_nothing(traffic, max_streams):
    afterimage = AfterImage(max_streams)
    cuts = [0, 0, *sorted(np.random.default_rng(0).integers(len(traffic), size=60)), len(traffic)]
    pieces = [afterimage.update(traffic[start:stop]) for start, stop in pairwise(cuts)]
    np.testing.assert_array_equal(np.concatenate(pieces), AfterImage(max_streams).update(traffic))


def test_a_flood_evicts_neither_established_flows_nor_new_ones():
    slow = simulator.exfiltration(60, start=START, rate=1, attacker="192.168.1.30")
    new = simulator.exfiltration(500, start=START + 35, rate=500, attacker="192.168.1.31", receiver="203.0.113.9")
    packets, _ = simulator.mix(slow, new, simulator.syn_flood(50_000, start=START + 30))
    bounded, unbounded = AfterImage(4096), AfterImage()
    live = packets.dst_port != 8080
    np.testing.assert_array_equal(bounded.update(packets)[live], unbounded.update(packets)[live])
    assert (bounded.evicted > 290_000, unbounded.evicted) == (True, 0)


def test_memory_is_small_at_first_and_bounded_in_a_flood():
    flood = simulator.syn_flood(100_000, start=START)
    AfterImage(64).update(flood[:100])
    tracemalloc.start()
    afterimage = AfterImage(8192)
    at_first, _ = tracemalloc.get_traced_memory()
    for start in range(0, len(flood), 500):
        afterimage.update(flood[start : start + 500])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert at_first < 100_000
    assert peak < 3_000_000


def test_a_clock_that_is_set_back_does_not_stop_the_decay(traffic):
    stepped = traffic.take(slice(None))
    stepped.time_ns[1000:] -= 3600 * SECOND
    steady = traffic.take(slice(None))
    steady.time_ns[1000:] -= steady.time_ns[1000] - steady.time_ns[999]
    weights = columns("weight")
    np.testing.assert_allclose(AfterImage().update(stepped)[:, weights], AfterImage().update(steady)[:, weights], 1e-5)


def test_one_packet_from_the_past_changes_no_other(traffic):
    stray = simulator.arp_storm(1, start=5, attacker="10.0.0.1", victim="10.0.0.2")
    features = AfterImage().update(concatenate([traffic[:1000], stray, traffic[1000:]]))
    np.testing.assert_array_equal(np.delete(features, 1000, axis=0), AfterImage().update(traffic))
