"""`| rulegendeploy`: the plan for a compiled pack and, with apply=true, what came of it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from splunklib.searchcommands import Configuration, GeneratingCommand, Option, validators

from addon.deploy.compiled import check_may_enable
from addon.deploy.plan import DeployResult
from addon.deploy.schedule import Schedule
from addon.deploy.splunk_explained import reconcile_explained
from addon.deploy.splunk_target import SplunkTarget
from addon.splunk.home import search_service
from addon.splunk.logs import logger, pairs
from addon.splunk.models import MODEL, RULES, read_file
from connectors.errors import ConnectorError
from rulegen.core.errors import RulegenError


@Configuration(type="reporting")
class DeployCommand(GeneratingCommand):
    pack = Option(require=True)
    app = Option()
    apply = Option(default=False, validate=validators.Boolean())
    enable = Option(default=False, validate=validators.Boolean())
    allow_unverified = Option(default=False, validate=validators.Boolean())
    overwrite_edits = Option(default=False, validate=validators.Boolean())

    def generate(self) -> Iterator[dict[str, Any]]:
        log = logger("rulegen_deploy")
        about = {"pack": self.pack, "user": self.metadata.searchinfo.username}
        try:
            result = self._reconcile()
        except (RulegenError, ConnectorError) as error:
            log.error(pairs(message=error, **about))
            self.write_error("{}", error)
            return
        for warning in result.warnings:
            self.write_warning("{}", warning)
        for step in result.rules:
            if step.outcome:
                log.info(pairs(message="Deployed", **about, rule=step.id, action=step.action, outcome=step.outcome))
            yield {**asdict(step), "diff": [f"{one.setting}: {one.old} -> {one.new}" for one in step.diff]}

    def _reconcile(self) -> DeployResult:
        service = search_service(self.metadata.searchinfo)
        stored = json.loads(read_file(service, self.pack, RULES))
        read_file(service, self.pack, MODEL)  # no search may name a model that is not there
        if self.enable:
            check_may_enable(stored["pack"], self.allow_unverified)
        target = SplunkTarget(service, Schedule(**stored["schedule"]), self.app)
        options = {"apply": self.apply, "enable": self.enable, "overwrite_edits": self.overwrite_edits}
        return reconcile_explained(stored["pack"], target, {}, **options)
