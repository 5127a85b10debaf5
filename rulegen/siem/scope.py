"""A user's index, time range and sample as a connector's scope."""

import re
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from connectors.scope import Scope
from rulegen.core.errors import BadInput
from rulegen.core.windows import parse_duration
from rulegen.siem.profiles import Profile

Moment = str | float | None  # a span back from now such as "7d", an ISO 8601 time, or epoch seconds
_INDEX = re.compile(r"[\w*.][\w.*:+-]*")


def scope_of(
    profile: Profile,
    index: str | None = None,
    since: Moment = None,
    until: Moment = None,
    sample: float = 1.0,
    time_zone: str | None = None,
) -> Scope:
    """Spans are turned into times here, so that every request of one job is about the same events."""
    index = index or profile.index
    if not index:
        raise BadInput(f"No index was named. Name one, or give profile {profile.name} an `index`.")
    indices = tuple(name.strip() for name in index.split(","))
    if not all(map(_INDEX.fullmatch, indices)):
        raise BadInput(f"{index!r} is not an index name. Use letters, digits and . _ - * :, with commas between names.")
    if not 0 < sample <= 1:
        raise BadInput(f"A sample of {sample:g} is not a share. Give a number above 0 and up to 1, such as 0.1.")
    now = time.time()
    start, end = (_seconds(moment, now, time_zone) for moment in (since, until))
    if start is not None and start >= (now if end is None else end):
        raise BadInput(f"No time lies between since={since} and until={until or 'now'}. Check their order.")
    return Scope(indices, start, now if end is None and start is not None else end, sample, profile.time_field)


def _seconds(moment: Moment, now: float, time_zone: str | None) -> float | None:
    if not isinstance(moment, str):
        return moment
    if re.fullmatch(r"\d{9,10}(\.\d+)?", moment):
        return float(moment)
    if re.fullmatch(r"-?\d+[a-zA-Z]", moment):
        return now - parse_duration(moment.removeprefix("-"))
    try:
        when = datetime.fromisoformat(moment)
        return when.replace(tzinfo=when.tzinfo or (ZoneInfo(time_zone) if time_zone else UTC)).timestamp()
    except ZoneInfoNotFoundError:
        raise BadInput(f"{time_zone!r} is not a time zone. Write it as in Europe/Prague.") from None
    except ValueError:
        raise BadInput(f"{moment!r} is not a time. Write 7d, 2027-01-04, 2027-01-04T09:00Z or epoch seconds.") from None
