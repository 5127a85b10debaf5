"""Gives one alert its one note. It may be stopped at any step, and run by several at once."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Literal

from addon.enrich.desk import Alert, Desk
from addon.enrich.finder import Finder, NotFound
from addon.enrich.note import is_ours, note_lines
from addon.enrich.store import LEASE, Claim, Store
from connectors.errors import BadCredentials, ConnectorError, PermissionDenied, RejectedRequest
from rulegen.core.schemas import Schema
from rulegen.explain.narrator import Narrator

State = Literal["noted", "already noted", "skipped", "waiting", "claimed", "unexplained", "failed"]
SETTLING = 600  # seconds for which a better flow than an uncertain one is waited for


@dataclass(frozen=True)
class Outcome:
    alert: str
    state: State
    detail: str = ""  # the summary that was written, or why none was
    outage: bool = False  # the failure would have met any alert


class Annotator:
    def __init__(self, desk: Desk, claims: Store, narrator: Narrator, schema: Schema | None = None) -> None:
        self.desk, self._claims, self._finder = desk, claims, Finder(desk, narrator, schema)

    def annotate(self, alert: Alert, patient: bool = True) -> Outcome:
        """Whatever goes wrong is this alert's outcome, so that it keeps no other from its note."""
        try:
            return self._annotate(alert, patient)
        except ConnectorError as error:
            outage = error.passing or isinstance(error, (BadCredentials, PermissionDenied))
            return Outcome(alert.id, "failed", str(error), outage)
        except Exception as error:
            return Outcome(alert.id, "failed", f"{type(error).__name__}: {error}")

    def _annotate(self, alert: Alert, patient: bool) -> Outcome:
        claim = Claim(self._claims, alert.id)
        outcome = Outcome(alert.id, "already noted")
        if not self._has_note(alert):
            found = self._finder.explain(alert)
            if isinstance(found, NotFound):
                return Outcome(alert.id, "waiting" if found.may_come else "skipped", found.reason)
            now = time.time()
            if patient and not found.certain and now < alert.time + SETTLING:
                return Outcome(alert.id, "waiting", "a flow nearer in time may be yet to come")
            if not claim.take(now):
                return Outcome(alert.id, "claimed", "another run is writing its note, or was stopped while it did")
            if not self._has_note(alert):  # another may have written it since the first look
                if time.time() > now + LEASE / 2:
                    return Outcome(alert.id, "failed", "the SIEM is too slow to write to safely", outage=True)
                self._write(alert, note_lines(found.explanation, found.origin), claim)
                outcome = Outcome(alert.id, "noted", found.explanation.summary)
        claim.release()
        self.desk.mark(alert)
        return outcome

    def _has_note(self, alert: Alert) -> bool:
        return any(map(is_ours, self.desk.notes(alert)))

    def _write(self, alert: Alert, lines: list[str], claim: Claim) -> None:
        """After any failure but a plain refusal the claim stays, as the note may still arrive."""
        try:
            self.desk.add_note(alert, lines)
        except (BadCredentials, PermissionDenied, RejectedRequest) as error:
            if not isinstance(error, RejectedRequest) or (error.status or 500) < 500:
                claim.release()
            raise
