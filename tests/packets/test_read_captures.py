import bz2
import gzip
import io
import lzma
import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from rulegen.core.errors import BadInput
from rulegen.packets.batch import concatenate
from rulegen.packets.read import PacketReader, ReadCounts
from tests.packets.frames import (
    EPOCH,
    ETHERNET_FRAMES,
    SOUND,
    V4,
    block,
    interface,
    packet,
    pcap,
    pcapng,
    read,
    section,
    tshark,
    tsv,
)

FRAME = SOUND["tcp"][1]
CODECS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
}
LINE = {"frame.time_epoch": "1700000000.5", "frame.len": 60, "ip.src": "10.0.0.1", "ip.dst": "10.0.0.2"}


def frames_of(batch):
    return [batch.frame(row) for row in range(len(batch))]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("nano", "fraction"), [(False, 123456000), (True, 123456789)])
def test_pcap_in_each_byte_order_and_resolution(tmp_path, order, nano, fraction):
    batch, counts = read(tmp_path / "x", pcap(ETHERNET_FRAMES, order, nano))
    assert counts == ReadCounts(len(ETHERNET_FRAMES))
    assert frames_of(batch) == ETHERNET_FRAMES
    assert (batch.time_ns == (EPOCH + batch.id) * 10**9 + fraction).all()


def several_sections():
    return b"".join(
        [
            *(section(), interface(), interface(101, resolution=9), packet(V4, EPOCH * 10**9 + 7, 1)),
            *(block(4, bytes(4)), packet(FRAME, EPOCH * 10**6 + 7), block(0x777, b"unknown")),
            *(section(">"), interface(101, ">", resolution=0x8A, shift=EPOCH), packet(V4, 1536, 0, ">")),
            *(interface(1, ">", resolution=0), packet(FRAME, EPOCH + 2, 1, ">")),
            block(2, struct.pack(">HH4I", 1, 9, 0, EPOCH + 3, 54, 54) + FRAME, ">"),
            *(section(), interface(snapshot=41), block(3, struct.pack("<I", 54) + FRAME[:41])),
        ]
    )


def test_pcapng_with_several_sections_interfaces_and_kinds_of_block(tmp_path):
    batch, counts = read(tmp_path / "x", several_sections())
    assert counts == ReadCounts(6)
    assert frames_of(batch) == [V4, FRAME, V4, FRAME, FRAME, FRAME[:41]]
    assert (batch.time_ns - EPOCH * 10**9).tolist() == [7, 7000, 15 * 10**8, 2 * 10**9, 3 * 10**9, 3 * 10**9]
    assert set(batch.dst_port) == {8080}
    assert [int(frame["frame.cap_len"]) for frame in tshark(tmp_path / "x", ["frame.cap_len"])] == list(batch.captured)


def test_a_clock_finer_than_nanoseconds(tmp_path):
    content = section() + interface(resolution=12, shift=EPOCH) + packet(FRAME, 2_123_456_789_500)
    assert read(tmp_path / "x", content)[0].time_ns[0] == EPOCH * 10**9 + 2_123_456_789


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_whole_cut_off_and_damaged(tmp_path, codec):
    frames = [FRAME + number.to_bytes(4) for number in range(30_000)]
    plain = pcap(frames)
    packed = CODECS[codec](plain[:1_000_000]) + CODECS[codec](plain[1_000_000:])
    batch, counts = read(tmp_path / "x", packed)
    assert (frames_of(batch), counts) == (frames, ReadCounts(30_000))
    batch, counts = read(tmp_path / "x", packed[:-200])
    assert counts.cut_off == 1
    assert len(batch) > 13_000
    assert frames_of(batch) == frames[: len(batch)]
    with pytest.raises(BadInput, match="damaged"):
        read(tmp_path / "x", packed[:4] + b"\xff" * 200)


@pytest.mark.parametrize("content", [pcap([FRAME] * 3), pcapng([(1, FRAME)] * 3)], ids=["pcap", "pcapng"])
def test_a_cut_at_any_byte_keeps_the_whole_packets(tmp_path, content):
    size = 70 if content.startswith(b"\xd4") else 88
    for missing in range(3 * size + 1):
        _, counts = read(tmp_path / "x", content[: len(content) - missing])
        assert counts == ReadCounts((3 * size - missing) // size, cut_off=int(missing % size > 0))


def test_times_that_go_backwards_or_cannot_be_are_counted(tmp_path):
    packets = [packet(FRAME, ticks) for ticks in (5, 9, 7, 7, 2**64 - 1, 3)]
    batch, counts = read(tmp_path / "x", b"".join([section(), interface(), *packets]))
    assert counts == ReadCounts(6, malformed=1, backwards=2)
    assert (batch.time_ns // 1000).tolist() == [5, 9, 7, 7, 7, 3]


GOOD = pcapng([(1, FRAME)])
REFUSED = {
    "it is empty": b"",
    "not pcap, pcapng": b"time,source\n1,2\n",
    "frame 2: its stated length": pcap([FRAME]) + struct.pack("<4I", EPOCH, 0, 2**32 - 1, 60),
    "frame 3: its stated length": pcap([FRAME] * 2) + bytes(1000),
    "frame 2: its stated length is": GOOD + struct.pack("<3I", 6, 2**32 - 4, 0),
    "frame 2: its stated length is impossible": GOOD + struct.pack("<3I", 5, 0, 0),
    "frame 1: its stated length": GOOD[:-4] + bytes(4),
    "frame 2: it names an interface": GOOD + packet(FRAME, number=1),
    "frame 2: it names an": GOOD + section() + packet(FRAME),
    "frame 2: link type 127": pcapng([(1, FRAME), (127, FRAME)]),
    "impossible clock": section() + interface(resolution=100),
    "more than 4,096 interfaces": section() + interface() * 5000,
    "line is longer": tsv(LINE) + "1" * 100_000,
    "lacks ipv6.dst": tsv(LINE).replace("ipv6.dst", "other"),
    "not separated by tabs": tsv(LINE).replace("\t", ","),
    "no line can be read": tsv(LINE | {"frame.time_epoch": "1.7E+09"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, message):
    with pytest.raises(BadInput, match=f"capture.*{message}"):
        read(tmp_path / "capture", REFUSED[message])


def test_a_packet_that_claims_more_than_its_block_is_malformed(tmp_path):
    liar = block(6, struct.pack("<5I", 0, 0, 1, 5000, 5000) + FRAME)
    batch, counts = read(tmp_path / "x", section() + interface() + liar + packet(FRAME))
    assert counts == ReadCounts(2, malformed=1)
    assert frames_of(batch) == [FRAME + bytes(2), FRAME]


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(min(size, 1 + self.tell() % 7))


@pytest.mark.parametrize(
    "content",
    [pcap(ETHERNET_FRAMES), several_sections(), tsv(LINE, LINE).encode("utf-16"), gzip.compress(GOOD) * 9],
    ids=["pcap", "pcapng", "tsv", "gzip"],
)
def test_standard_input_a_few_bytes_at_a_time(tmp_path, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle(content)))
    reader = PacketReader("-")
    batch, (expected, counts) = concatenate(list(reader)), read(tmp_path / "x", content)
    assert reader.counts == counts == ReadCounts(len(batch))
    assert len(batch) > 1
    assert (batch.fields == expected.fields).all()


@pytest.mark.parametrize("compressed", [False, True])
def test_a_live_pipe_yields_each_packet_as_it_arrives(monkeypatch, compressed):
    content, packer = pcap([FRAME] * 2), zlib.compressobj(wbits=31)
    reading, writing = os.pipe()
    with open(reading) as stdin, ThreadPoolExecutor(1) as pool, open(writing, "wb", 0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = iter(PacketReader("-"))
        for number, piece in enumerate((content[:-70], content[-70:]), 1):
            pipe.write(packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) if compressed else piece)
            assert pool.submit(next, batches).result(60).id.tolist() == [number]


def test_a_program_can_end_while_a_thread_waits_on_a_silent_pipe():
    program = (
        "import threading, time; from rulegen.packets.read import PacketReader;"
        "threading.Thread(target=list, args=[PacketReader('-')], daemon=True).start(); time.sleep(0.3)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
