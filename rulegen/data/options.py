"""What a user can say about their files. Light enough for `--help` to import."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None  # None is UTF-8, or UTF-16 behind its byte-order mark
    delimiter: str | None = None  # None takes it from the first lines
    decimal: str | None = None  # "." or ","; None takes it from the first lines
    time_format: str | None = None  # a strptime pattern, or an epoch's unit: s, ms, us, ns or days
    time_zone: str | None = None  # of times that name none; None is UTC
    verbatim: tuple[str, ...] = ()  # label fields, in which "-" and "None" are values
    batch_bytes: int = 8 << 20


DEFAULTS = ReadOptions()
