import numpy as np

from rulegen.packets import simulator
from rulegen.packets.batch import mac_text
from rulegen.packets.pcapng import write_pcapng
from rulegen.packets.simulator import START
from tests.packets.frames import SOUND, pcap, read, tshark

ATTACKS = (simulator.port_scan, simulator.arp_scan, simulator.arp_storm, simulator.syn_flood, simulator.exfiltration)


def capture(seed):
    return simulator.mix(simulator.benign(500, seed), *(attack(50, seed, start=START + 3) for attack in ATTACKS))


def test_the_seed_decides_the_bytes():
    assert capture(1)[0].raw.tobytes() == capture(1)[0].raw.tobytes() != capture(2)[0].raw.tobytes()


def test_tshark_finds_the_checksums_right(tmp_path):
    batch, is_attack = capture(0)
    assert (len(batch), is_attack.sum(), batch.id[-1]) == (750, 250, 750)
    assert (np.diff(batch.time_ns) >= 0).all()
    write_pcapng(tmp_path / "x", batch)
    layers = ("ip", "tcp", "udp")
    options = [part for layer in layers for part in ("-o", f"{layer}.check_checksum:true")]
    frames = tshark(tmp_path / "x", [f"{layer}.checksum.status" for layer in (*layers, "icmp")], *options)
    assert all({frame[name] for frame in frames} == {"", "1"} for name in frames[0])


def test_an_attacker_mixed_into_another_capture_keeps_its_mac_address(tmp_path):
    background, _ = read(tmp_path / "x", pcap([SOUND["vlan"][1]] * 5))
    mixed, is_attack = simulator.mix(background, simulator.arp_scan(9, start=START + 2, attacker="10.0.0.1"))
    write_pcapng(tmp_path / "x", mixed)
    again, _ = read(tmp_path / "x")
    assert set(map(mac_text, [*again.src_mac, *again.arp_src_mac[is_attack]])) == {"02:00:00:00:00:0a"}
    assert {again.frame(row) for row in np.flatnonzero(~is_attack)} == {SOUND["vlan"][1]}
