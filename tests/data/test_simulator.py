import ipaddress

import pytest

from rulegen.core.errors import BadInput
from rulegen.data.simulator import simulate

SHORT_RULES = {
    "port-scan": "proto == 'tcp' and orig_ip_bytes == 44",
    "syn-flood": "proto == 'tcp' and orig_ip_bytes in (40, 80)",
    "ssh-brute-force": "`id.resp_p` == 22 and 500 < orig_bytes < 1800 and resp_bytes < 2900",
    "c2-beacon": "service == 'ssl' and orig_bytes < 450 and resp_bytes < 400",
    "dns-tunnel": "proto == 'udp' and orig_ip_bytes > 175",
    "exfiltration": "`id.resp_p` == 443 and orig_bytes > 3500000",
}


@pytest.fixture(scope="module")
def flows():
    table = simulate()
    table.validate(full=True)
    return table.to_pandas()


def test_the_seed_decides_the_flows():
    assert simulate(1001, seed=3).num_rows == 1001
    assert simulate(1001, seed=3).equals(simulate(1001, seed=3))
    assert not simulate(1001, seed=3).equals(simulate(1001, seed=4))


def test_flows_are_plausible(flows):
    assert flows.ts.is_monotonic_increasing
    assert flows.uid.is_unique
    assert 0.72 < (flows.label == "benign").mean() < 0.78
    assert flows.duration.isna().any() and flows.service.isna().any()
    assert (flows.orig_ip_bytes >= flows.orig_bytes.fillna(0) + 28 * flows.orig_pkts).all()
    assert (flows.resp_pkts[flows.conn_state == "S0"] == 0).all()
    assert not any(ipaddress.ip_address(host).is_global for host in {*flows["id.orig_h"], *flows["id.resp_h"]})


@pytest.mark.parametrize("attack", SHORT_RULES)
def test_a_short_rule_catches_most_of_an_attack_but_not_all(flows, attack):
    hits = flows.eval(SHORT_RULES[attack])
    assert 0.85 < hits[flows.label == attack].mean() < 0.99
    assert hits[flows.label == "benign"].mean() < 0.001 / 3
    assert (flows[flows.label == attack]["id.orig_h"].value_counts() > 30).sum() >= 3


def test_too_few_rows_are_refused():
    with pytest.raises(BadInput, match="at least 100"):
        simulate(5)
