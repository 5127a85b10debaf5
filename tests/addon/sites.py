"""A SIEM to deploy to, and what an analyst does there. All goes through REST, so a real server will do as well."""

import json
import uuid
from contextlib import contextmanager
from urllib.parse import quote

import yaml

from connectors.elastic.kibana import Kibana
from connectors.splunk.connection import connect, request
from rulegen.cli.main import main
from tests.sigma_examples import sigma
from tests.standins.kibana import API_KEY, KibanaStandIn
from tests.standins.saved_searches import SavedSearches
from tests.standins.splunk import TOKEN, SplunkStandIn

KIBANA_RULES = "/api/detection_engine/rules"


def rule(id, selection=None, **top):
    return sigma(selection or {"dest_port": 22}, top={"title": f"Rule {id}", "id": id, **top})


class Site:
    def __init__(self, folder, monkeypatch, capsys, secret, **profile):
        self.folder, self.capsys, self.name = folder, capsys, f"test-{uuid.uuid4().hex[:8]}"
        self.profile = {"index": "main", "retries": 0, **{key: value for key, value in profile.items() if value}}
        monkeypatch.setenv("SITE_SECRET", secret)
        monkeypatch.setenv("RULEGEN_CONFIG", str(folder / "profiles.yml"))

    def deploy(self, pack, *options, checks=False, named=True):
        """The exit code. What was printed is in `out` and `err`."""
        (self.folder / "profiles.yml").write_text(yaml.safe_dump({"profiles": {"site": self.profile}}))
        options += ("--skip-checks",) * (not checks) + ("--name", self.name) * named
        code = main(["deploy", str(pack), "--to", "site", *options])
        self.out, self.err = self.capsys.readouterr()
        return code

    def steps(self, pack, *options, code=0, **keywords):
        assert self.deploy(pack, "--json", *options, **keywords) == code, self.out + self.err
        return {step["id"]: step for step in json.loads(self.out)["rules"]}

    def actions(self, pack, *options, **keywords):
        return {id: step["action"] for id, step in self.steps(pack, *options, **keywords).items()}


class SplunkSite(Site):
    def __init__(self, folder, monkeypatch, capsys, url, secret, ca_file):
        super().__init__(
            folder, monkeypatch, capsys, secret, type="splunk", url=url, token_env="SITE_SECRET", ca_file=ca_file
        )
        self.service = connect(url, token=secret, ca_file=ca_file, retries=0)

    def rules(self):
        """By name, those with this site's name in them."""
        return {entry["name"]: entry["content"] for entry in self._entries("saved/searches")}

    def enabled(self):
        return {name for name, content in self.rules().items() if not content["disabled"]}

    def edit(self, name, **settings):
        request(self.service, "POST", self._path("saved/searches", name), settings)

    def switch(self, name, on):
        self.edit(name, disabled=int(not on))

    def clone(self, name):
        wanted = ("search", "action.rulegen.marker")
        settings = {key: value for key, value in self.rules()[name].items() if key in wanted}
        path = self._path("saved/searches", name).rpartition("/")[0]
        request(self.service, "POST", path, {"name": f"Clone of {self.name}", **settings})
        return f"Clone of {self.name}"

    def add_own_work(self, name):
        actions = self.rules()[name]["actions"].replace(" ", "")
        self.edit(name, **{"actions": f"{actions},email".strip(","), "action.email.to": "soc@example.org"})

    def has_own_work(self, name):
        content = self.rules()[name]
        return "email" in content["actions"] and content["action.email.to"] == "soc@example.org"

    def clean(self):
        for collection in ("saved/searches", "admin/macros"):
            for entry in self._entries(collection):
                request(self.service, "DELETE", self._path(collection, entry["name"]))

    def _entries(self, collection):
        entries, query = [], {"search": self.name.removeprefix("test-")}
        path = f"/servicesNS/nobody/-/{collection}"
        while page := request(self.service, "GET", path, {**query, "offset": len(entries)})["entry"]:
            entries += page
        return entries

    def _path(self, collection, name):
        (app,) = (entry["acl"]["app"] for entry in self._entries(collection) if entry["name"] == name)
        return f"/servicesNS/nobody/{app}/{collection}/{quote(name, safe='')}"


class KibanaSite(Site):
    def __init__(self, folder, monkeypatch, capsys, url, secret, ca_file):
        login = {"api_key_env": "SITE_SECRET", "ca_file": ca_file}
        super().__init__(folder, monkeypatch, capsys, secret, type="elasticsearch", url=url, kibana_url=url, **login)
        self.kibana = Kibana(url, api_key=secret, ca_file=ca_file, retries=0)

    def rules(self):
        return {one["rule_id"]: one for one in self.kibana.rules() if self.name in one["rule_id"]}

    def enabled(self):
        return {name for name, one in self.rules().items() if one["enabled"]}

    def edit(self, name, **settings):
        self.kibana.request("PATCH", KIBANA_RULES, body={"rule_id": name, **settings})

    def switch(self, name, on):
        self.edit(name, enabled=on)

    def clone(self, name):
        wanted = ("name", "description", "risk_score", "severity", "type", "query", "language", "meta", "tags")
        copy = {key: self.rules()[name][key] for key in wanted}
        self.kibana.request("POST", KIBANA_RULES, body={**copy, "rule_id": f"clone-{self.name}"})
        return f"clone-{self.name}"

    def add_own_work(self, name):
        exceptions = {"id": "1", "list_id": self.name, "type": "detection", "namespace_type": "single"}
        self.edit(name, exceptions_list=[exceptions], tags=["triaged"], note="Call the owner")

    def has_own_work(self, name):
        one = self.rules()[name]
        return (len(one["exceptions_list"]), one["tags"], one["note"]) == (1, ["triaged"], "Call the owner")

    def clean(self):
        for name in self.rules():
            self.kibana.request("DELETE", KIBANA_RULES, {"rule_id": name})


@contextmanager
def stand_in(product, folder, monkeypatch, capsys, tls=False):
    """`server` is the stand-in, and `store` has its rules."""
    kind, secret, site_kind = {
        "splunk": (SplunkStandIn, TOKEN, SplunkSite),
        "kibana": (KibanaStandIn, API_KEY, KibanaSite),
    }[product]
    with kind(folder if tls else None) as server:
        site = site_kind(folder, monkeypatch, capsys, server.url, secret, server.ca_file)
        site.server = server
        if product == "splunk":
            site.saved = SavedSearches(server)
        site.store = site.saved.searches if product == "splunk" else server.spaces["default"]
        yield site
