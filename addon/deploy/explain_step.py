"""The command that ends an explained search, and the fields that an alert must bring to it."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from addon.deploy.splunk_settings import EXPLAIN
from addon.splunk.models import SITE_SCHEMA
from rulegen.core.model import Model
from rulegen.core.schemas import Schema
from rulegen.core.table import Table
from rulegen.explain.narrator import Narrator


@dataclass(frozen=True)
class ExplainStep:
    options: str
    fields: list[str]  # as the model names them
    needed: list[str]  # those without which there is no score

    @classmethod
    def of(cls, model_file: Path, pack: str, site: Schema | None) -> "ExplainStep":
        model = Model.from_bytes(model_file.read_bytes())
        schema = model.briefing.schema if site is None else SITE_SCHEMA if site.base else site.name
        computed = {one.name for one in model.derived}
        narrator = Narrator(model, b"")
        fields = [name for name in narrator.fields if name not in computed]
        needed = list(narrator.missing_fields(narrator.score(Table(1, {}), None).lacking[0]))
        return cls(f"model={pack}" + (f" schema={schema}" if schema else ""), fields, needed)

    def command(self, rule_id: str) -> str:
        return f'{EXPLAIN} {self.options} rule="{quote(rule_id, safe="")}"'
