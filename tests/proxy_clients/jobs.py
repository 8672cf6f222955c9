"""A server with the scripted provider behind its proxy, and one client's job through it."""

import os
import subprocess
from functools import cache
from uuid import uuid4

from clients import Connection
from harness import ADMIN_TOKEN, PATIENCE, Desk, Server, in_thread, until

KEYS = {"openai": "sk-kept-by-the-server", "anthropic": "sk-ant-kept-by-the-server"}


class ProxyServer(Server):
    def __init__(self, folder, provider):
        config = f"""
            [providers.openai]
            protocol = "openai"
            base_url = "{provider.url}/v1"
            api_key = "OPENAI"
            grant.all = true

            [providers.anthropic]
            protocol = "anthropic"
            base_url = "{provider.url}"
            api_key = "ANTHROPIC"
            grant.all = true
        """
        super().__init__(folder, config)

    def start(self):
        variables = {f"WATCHBILL_SECRET_{name.upper()}": key for name, key in KEYS.items()}
        variables |= {
            "WATCHBILL_ADMIN_TOKEN": ADMIN_TOKEN,
            "WATCHBILL_LISTEN": f"127.0.0.1:{self.port}",
            "WATCHBILL_DATABASE": f"sqlite://{self.folder}/watchbill.db",
        }
        command = [os.environ["WATCHBILL_BINARY"], "serve", "--config", self.folder / "config.toml"]
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        until(self._is_ready)


@cache
def guard(server, condition, action, reason):
    definition = {"condition": condition, "actions": [{"type": action, "reason": reason}]}
    return server.api("POST", "/policies", name=uuid4().hex, policy_type="GUARD", definition=definition)["id"]


class SharingDesk(Desk):
    """Desks with the same rule share its policy, which makes them quicker to set up."""

    def rule(self, *rule):
        self.server.api("POST", f"/supervisors/{self.id}/policies", policy_id=guard(self.server, *rule))


class Job:
    """With an agent and a supervisor of its own, which captures content."""

    def __init__(self, client, server, provider, folder):
        self.client, self.provider, self.desk = client, provider, SharingDesk(server)
        self.desk.capture()
        client.govern(self.desk)
        self.prompt = f"Please refund the orders of {self.desk.name}."
        url = f"{server.url}/proxy/{client.protocol}"
        self.connection = Connection(url, self.desk.token, folder, provider.url)

    def start(self, *amounts, later_prompts=()):
        """The model will ask for these refunds in one reply."""
        self.requests = self.provider.expect(self.prompt, list(map(self.client.call, amounts))).requests
        self.running = in_thread(self.client.run, self.connection, self.prompt, *later_prompts)

    def wait_until_held(self):
        until(lambda: self.running.done() or self.desk.approvals("PENDING"))
        assert not self.running.done(), self.running.result()

    def end(self):
        return self.running.result(PATIENCE * 3)

    def finish(self):
        outcome = self.end()
        assert outcome.error is None, outcome.error
        return outcome

    def run(self, *amounts):
        self.start(*amounts)
        return self.finish()

    def conversation(self):
        """The agent's only one."""
        [only] = self.desk.server.api("GET", f"/conversations?agent={self.desk.name}")["items"]
        return only

    def timeline(self):
        return self.desk.timeline(self.conversation()["id"])
