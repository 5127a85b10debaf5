import pytest

from rulegen.packets.batch import ABSENT, ICMP, ip_text, mac_text
from tests.packets.frames import SOUND, V4, V6, arp, ethernet, ipv4, ipv6, pcap, pcapng, read, tcp, tshark, udp
from tests.public_data import public

# Each of our fields, and those of tshark that may hold it.
TSHARK_FIELDS = {
    "src_mac": ("eth.src", "sll.src.eth"),
    "dst_mac": ("eth.dst",),
    "src_ip": ("ip.src", "ipv6.src", "arp.src.proto_ipv4"),
    "dst_ip": ("ip.dst", "ipv6.dst", "arp.dst.proto_ipv4"),
    "src_port": ("tcp.srcport", "udp.srcport"),
    "dst_port": ("tcp.dstport", "udp.dstport"),
    "protocol": ("ip.proto", "ah.next_header", "ipv6.fraghdr.nxt", "ipv6.dstopts.nxt", "ipv6.hopopts.nxt", "ipv6.nxt"),
    "icmp_type": ("icmp.type", "icmpv6.type"),
    "arp_op": ("arp.opcode",),
    "arp_src_mac": ("arp.src.hw_mac",),
    "captured": ("frame.cap_len",),
    "length": ("frame.len",),
}


def spelled(name, value):
    if name.endswith(("_mac", "_ip")):
        return mac_text(value) if name.endswith("_mac") else ip_text(value)
    return "" if value == ABSENT else str(value)


def assert_agrees_with_tshark(path):
    batch, _ = read(path)
    names = [*(name for names in TSHARK_FIELDS.values() for name in names), "frame.time_epoch", "tcp.flags"]
    frames = tshark(path, names, "-o", "ip.defragment:false", "-o", "ipv6.defragment:false")
    assert len(frames) == len(batch) > 0
    columns = {name: getattr(batch, name) for name in TSHARK_FIELDS}
    for row, frame in enumerate(frames):
        if batch.malformed[row]:
            continue
        expected = {name: next(filter(None, map(frame.get, names)), "") for name, names in TSHARK_FIELDS.items()}
        if batch.protocol[row] == ICMP:  # tshark goes on into the packet that an error quotes
            expected["src_port"] = expected["dst_port"] = frame["tcp.flags"] = ""
        assert {name: spelled(name, column[row]) for name, column in columns.items()} == expected, row + 1
        assert batch.time_ns[row] == int(frame["frame.time_epoch"].replace(".", ""))
        assert batch.tcp_flags[row] == int(frame["tcp.flags"] or "0", 16) & 0xFF


def test_every_kind_of_frame_is_read_as_tshark_reads_it(tmp_path):
    _, counts = read(tmp_path / "all", pcapng(SOUND.values()))
    assert (counts.packets, counts.malformed) == (len(SOUND), 0)
    assert_agrees_with_tshark(tmp_path / "all")


@pytest.mark.parametrize("name", ["arppoison.pcapng", "synflood-4.pcap.gz", "modbus-move-files.pcap.gz"])
def test_real_captures_are_read_as_tshark_reads_them(name):
    assert_agrees_with_tshark(public(f"packets/{name}"))


def test_ports_are_found_under_every_wrapping(tmp_path):
    batch, _ = read(tmp_path / "all", pcapng(SOUND.values()))
    assert set(batch.dst_port) == {8080, 40002, ABSENT}
    assert {name for name, port in zip(SOUND, batch.dst_port, strict=True) if port == ABSENT} == {
        *("later fragment", "later ipv6 fragment", "icmp", "other protocol"),
        *("llc", "unknown", "arp", "vlan arp", "cooked arp"),
    }


@pytest.mark.parametrize(
    "frame",
    [
        b"short",
        ethernet(0x8100, b"\0"),
        ethernet(0x800, V4[:19]),
        ethernet(0x800, V6),
        ethernet(0x86DD, V4),
        ethernet(0x800, b"\x44" + V4[1:]),
        ethernet(0x800, b"\x4f" + V4[1:]),
        ethernet(0x800, ipv4(6, tcp(), total=1000)),
        ethernet(0x800, ipv4(6, tcp(), total=22)),
        ethernet(0x800, ipv4(6, tcp(words=4))),
        ethernet(0x800, ipv4(6, tcp(words=15)[:20])),
        ethernet(0x800, ipv4(17, udp()[:6])),
        ethernet(0x86DD, V6[:-4]),
        ethernet(0x86DD, ipv6(0, bytes([6, 255]) + bytes(6) + tcp())),
        ethernet(0x806, arp(1)[:20]),
    ],
)
def test_a_malformed_packet_is_counted_and_its_neighbours_are_read(tmp_path, frame):
    batch, counts = read(tmp_path / "x", pcap([SOUND["tcp"][1], frame, SOUND["tcp"][1]]))
    assert counts.malformed == 1
    assert batch.malformed.tolist() == [False, True, False]
    assert batch.dst_port[[0, 2]].tolist() == [8080, 8080]


@pytest.mark.parametrize(
    ("snapshot", "source", "port", "flags"),
    [
        (20, "02:00:00:00:00:0a", ABSENT, 0),
        (37, "10.0.0.1", ABSENT, 0),
        (38, "10.0.0.1", 8080, 0),
        (48, "10.0.0.1", 8080, 18),
    ],
)
def test_a_short_snapshot_keeps_what_was_captured_and_is_not_malformed(tmp_path, snapshot, source, port, flags):
    batch, counts = read(tmp_path / "x", pcap([SOUND["tcp"][1]] * 2, snapshot=snapshot))
    assert (counts.malformed, batch.captured[0], batch.length[0]) == (0, snapshot, 54)
    assert (batch.sources()[0], batch.dst_port[0], batch.tcp_flags[0]) == (source, port, flags)
