"""Deploying to Splunk so that alerts are born explained, where its app can do that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from addon.deploy.compiled import CompiledPack
from addon.deploy.plan import DeployResult, check_identity, reconcile
from addon.deploy.splunk_settings import EXPLAIN
from addon.deploy.splunk_target import SplunkTarget
from addon.splunk.models import MODEL
from addon.splunk.shared_files import SharedFiles
from connectors.errors import PermissionDenied, RejectedRequest, Unreachable
from connectors.splunk.saved_searches import has_command
from rulegen.core.progress import Progress, silent


def reconcile_explained(
    pack: CompiledPack,
    target: SplunkTarget,
    files: Mapping[str, bytes],
    *,
    apply: bool,
    progress: Progress = silent,
    **options: bool,
) -> DeployResult:
    """`files` go to the KV store before any search names them. Give none where the model is known to be there."""
    deployed = target.deployed()
    check_identity(pack, deployed)  # else another pack's model might be replaced
    places = {one.id: one.place for one in deployed if one.pack == pack["name"]}
    apps = {rule["id"]: places.get(rule["id"], target.app) for rule in pack["rules"] if rule["explain"]}
    blind = sorted(app for app in set(apps.values()) if not has_command(target.service, app, EXPLAIN))
    warnings = [
        f"Alerts in the app {app} will not be explained, as it has no command {EXPLAIN}. "
        "Install the file that `rulegen app build` writes, and deploy again."
        for app in blind
    ]
    target.explained = {id for id, app in apps.items() if app not in blind}
    uploads: list[str] = []
    if target.explained:
        store, has_model = SharedFiles(target.service), False
        try:
            has_model = not files or pack["name"] + MODEL in store.names()
            for name, content in files.items():
                if not store.holds(name, content):
                    if apply:
                        progress(f"Uploading {name}", None)
                        store.write(name, content)
                    uploads.append(name)
        except Unreachable as error:  # going on would strip the searches that are explained now
            raise Unreachable(f"{error} If its KV store is switched off, pass --no-explain.") from error
        except (PermissionDenied, RejectedRequest) as error:
            effect = "are explained by the model that is there" if has_model else "will not be explained"
            warnings.append(f"Alerts {effect}, as the KV store does not take this one: {error}")
            if not has_model:
                target.explained = set()
    result = reconcile(pack, target, apply=apply, progress=progress, **options)
    return replace(result, warnings=result.warnings + warnings, uploads=uploads)
