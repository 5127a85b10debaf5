"""A SIEM as the place where alerts go."""

import re
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from connectors.errors import RejectedRequest
from rulegen.core.errors import BadInput
from rulegen.siem.open import open_siem

_ONE_INDEX = re.compile(r"[\w.][\w.+-]*")


class AlertSink:
    def __init__(self, profile_name: str, index: str | None) -> None:
        """Sends nothing yet. The profile's own `index` is no default, as that is where the user's events are."""
        if not index or not _ONE_INDEX.fullmatch(index):
            raise BadInput(f"Name the one index that takes the alerts, as in `--to {profile_name} --index rulegen`.")
        self._siem, self._index = open_siem(profile_name), index
        self._siem.write(index, ())  # a profile that cannot write fails now, and not at the first alert

    def send(self, alerts: Iterable[Mapping[str, Any]]) -> int:
        """Returns how many were sent, and raises if any was refused.

        An alert's `time`, as ISO 8601 or epoch seconds, is the event's time in the SIEM. Without one, that is now.
        """
        written = self._siem.write(self._index, map(self._event, alerts))
        if written.failures:
            position, reason = next(iter(written.failures.items()))
            raise RejectedRequest(
                f"Index {self._index} of profile {self._siem.profile.name} refused {len(written.failures):,} of "
                f"{written.count + len(written.failures):,} alerts (number {position + 1}: {reason}). "
                "Send them to an index of their own."
            )
        return written.count

    def _event(self, alert: Mapping[str, Any]) -> dict[str, Any]:
        given, profile = alert.get("time"), self._siem.profile
        if isinstance(given, str):
            moment = datetime.fromisoformat(given)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC)
        else:
            moment = datetime.fromtimestamp(time.time() if given is None else given, UTC)
        if profile.type == "splunk":
            return {**alert, profile.time_field: moment.timestamp()}
        features = {"features": list(map(_one_type, alert["features"]))} if "features" in alert else {}
        return {**alert, **features, profile.time_field: moment.isoformat()}


def _one_type(feature: Mapping[str, Any]) -> dict[str, Any]:
    """Elastic gives a field one type, and refuses an alert that mixes them. `value_text` has what is no number."""
    value = feature.get("value")
    return {**feature, "value": float(value) if isinstance(value, int | float) else None}
