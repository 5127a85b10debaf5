"""Seeded damage to bytes, and to the values inside a document."""

import copy

TOKENS = [
    *(bytes([byte]) for byte in b"\n\r\t ,;|\"'{}[]\\#0x\0\xff:-*&!%.<=?"),
    *(b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"\\ud800", b"\\x", b"null", b"1e999", b"9" * 40, b"\xff\xff\xff\x7f"),
    *(b"!!int ", b"!!set ", b"!!binary ", b"&a ", b"*a", b"<<: ", b"---\n", b"#fields\t", b"Total,", b"\xd9\xa3"),
]
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 10**30, 10**400, 1e308, float("inf"), float("nan")),
    *("", " ", "x", "*", "\\", "(", "%a%", "a|b", "\0", "\n", "~nobody/x", "\u0663", "1e5", "x" * 5000, "2027-13-45"),
    *([], {}, [[]], [None], [{}], ["a", 1], {"a": None}, {"a": {"b": []}}, {1: 2}),
]
MODIFIERS = "contains endswith all re i cased cidr gt lte neq exists fieldref windash base64 wide hour expand"


def damaged_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = (rng.randrange(len(content) + 1) for _ in range(2))
        new = rng.choice([rng.choice(TOKENS), rng.randbytes(1), content[other : other + rng.randrange(40)], b""])
        content[at : at + rng.choice([0, 1, len(new), len(new), 500])] = new
    return bytes(content)


def damaged_values(rng, document):
    """A copy in which a few values are odd, moved or gone, or have another key."""
    document = copy.deepcopy(document)
    for _ in range(rng.choice([1, 1, 2, 3])):
        if not (places := list(_places(document))):
            break
        (holder, key), (other, other_key), roll = rng.choice(places), rng.choice(places), rng.random()
        if roll < 0.1:
            del holder[key]
        elif roll < 0.3 and isinstance(holder, dict):
            holder[rng.choice([f"{key}|{rng.choice(MODIFIERS.split())}"] * 4 + [other_key, None, ""])] = holder.pop(key)
        else:
            holder[key] = copy.deepcopy(other[other_key] if roll < 0.45 else rng.choice(ODD_VALUES))
    return document


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
