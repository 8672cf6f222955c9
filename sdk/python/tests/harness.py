"""A real server, and what a test does to it as an operator."""

import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
import uuid
from concurrent.futures import Future
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from watchbill import Agent

ADMIN_TOKEN = "sdk-tests-admin"
PATIENCE = 30


def until(condition):
    """What `condition` gives, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return outcome


def in_thread(function, *args, **kwargs):
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Cut:
    beginning: object = None


class Server:
    def __init__(self, folder, config=""):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {ADMIN_TOKEN}"},
            timeout=PATIENCE,
            trust_env=False,
        )
        (folder / "config.toml").write_text(config)
        self.start()

    def start(self):
        command = [os.environ["WATCHBILL_BINARY"], "serve", "--listen", f"127.0.0.1:{self.port}"]
        command += [
            "--database",
            f"sqlite://{self.folder}/watchbill.db",
            "--config",
            self.folder / "config.toml",
        ]
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                command, env={"WATCHBILL_ADMIN_TOKEN": ADMIN_TOKEN}, stdout=log, stderr=log
            )
        until(self._is_ready)

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    def api(self, method, path, **body):
        response = self.http.request(
            method, f"/api/v1{path}", json=body if method in ("POST", "PUT") else None
        )
        assert response.is_success, response.text
        return response.json() if response.content else None

    def graphql(self, query, **variables):
        answer = self.http.post("/graphql", json={"query": query, "variables": variables}).json()
        assert "errors" not in answer, answer
        return answer["data"]


class Desk:
    """One test's own supervisor and agent. Refunds of 500 or more are held, and of 5,000 or more denied."""

    def __init__(self, server, name=None):
        self.server, self.agents = server, []
        self.name = name or f"agent-{uuid.uuid4().hex[:8]}"
        self.id = server.api("POST", "/supervisors", name=f"desk-{uuid.uuid4().hex[:8]}")["id"]
        self.token = self.new_token(agent=self.name)
        self.rule("tool.name == 'refund' && tool.args.amount >= 500", "require_approval", "That is a lot.")
        self.rule("tool.name == 'refund' && tool.args.amount >= 5000", "deny", "That is far too much.")

    def new_token(self, **binding):
        name = uuid.uuid4().hex
        return self.server.api("POST", "/tokens", name=name, role="AGENT", supervisor_id=self.id, **binding)[
            "token"
        ]

    def rule(self, condition, action, reason="By rule.", **keys):
        definition = {"condition": condition, "actions": [{"type": action, "reason": reason}], **keys}
        policy = self.server.api(
            "POST", "/policies", name=uuid.uuid4().hex, policy_type="GUARD", definition=definition
        )
        self.server.api("POST", f"/supervisors/{self.id}/policies", policy_id=policy["id"])

    def capture(self, capture="content"):
        self.server.api("PUT", f"/supervisors/{self.id}", capture=capture)

    def budget(self, measure, limit):
        budget = {
            "targetType": "SUPERVISOR",
            "targetId": self.id,
            "measure": measure,
            "period": "MONTH",
            "limit": limit,
        }
        self.server.graphql(
            "mutation($input: BudgetInput!) { setBudget(input: $input) { id } }", input=budget
        )

    def halt(self):
        return self.server.api("POST", "/halts", supervisor_id=self.id)["id"]

    def lift(self, halt):
        self.server.api("DELETE", f"/halts/{halt}")

    def agent(self, **options):
        self.agents.append(Agent(self.name, **{"url": self.server.url, "token": self.token, **options}))
        return self.agents[-1]

    def close(self):
        for closing in [in_thread(agent.close, timeout=0.3) for agent in self.agents]:
            closing.result(PATIENCE)

    def python(self, source, *args, url=None, **variables):
        """Starts a program of its own, whose agent's name is in `AGENT`."""
        variables |= {
            "WATCHBILL_URL": url or self.server.url,
            "WATCHBILL_TOKEN": self.token,
            "AGENT": self.name,
        }
        return start_python("-c", textwrap.dedent(source), *args, **variables)

    def record(self, name=None):
        response = self.server.http.get(f"/api/v1/agents/{quote(name or self.name, safe='')}")
        return response.json() if response.is_success else {}

    def events(self, kind=None, name=None):
        """Oldest first, once what this process has buffered has arrived."""
        for agent in self.agents:
            assert agent.flush(PATIENCE)
        query = """query($agent: String!, $after: String) { events(agent: $agent, first: 500, after: $after) {
            nodes { number at body callPart check { verdict cause ok } } pageInfo { hasNextPage endCursor } } }"""
        nodes, info = [], {"hasNextPage": True, "endCursor": None}
        while info["hasNextPage"]:
            page = self.server.graphql(query, agent=name or self.name, after=info["endCursor"])["events"]
            nodes, info = nodes + page["nodes"], page["pageInfo"]
        events = [
            {
                **node["body"],
                "at": node["at"],
                "part": node["callPart"],
                "state": node["check"],
                "number": node["number"],
            }
            for node in nodes
        ]
        return sorted(
            (each for each in events if kind in (None, each["kind"])), key=lambda each: each["number"]
        )

    def conversation(self, id, part="", name=None):
        for agent in self.agents:
            assert agent.flush(PATIENCE)
        return self.server.api("GET", f"/agents/{name or self.name}/conversations/{quote(id, safe='')}{part}")

    def timeline(self, id, name=None):
        """Without model calls. What was cut is in a `Cut`."""

        def entry(item):
            content = item["result"] if item["kind"] == "RESULT" else item["text"]
            content = Cut(content) if item["cut"] else content
            if item["kind"] == "CALL":
                return "CALL", item["name"], item["verdict"].upper()
            kind = item["kind"].removesuffix("_MESSAGE")
            return (kind, item["name"], content) if item["name"] else (kind, content)

        page = self.conversation(id, "/timeline", name)
        assert not page["next"]
        return [entry(item) for item in page["items"] if item["kind"] != "MODEL_CALL"]

    def said(self, id, role="USER", name=None):
        return [entry[1] for entry in self.timeline(id, name) if entry[0] == role]

    def checks(self):
        return [event for event in self.events("tool_call") if event["part"] == "CHECK"]

    def outcomes(self):
        """For each check: its verdict or the cause of its denial, and whether the call worked."""
        return [
            (each["state"]["cause"] or each["state"]["verdict"], each["state"]["ok"])
            for each in self.checks()
        ]

    def tokens_used(self, name=None):
        self.events(name=name)
        record = self.record(name)
        return record["input_tokens"], record["output_tokens"]

    def approvals(self, status=None):
        wanted = f"&status={status}" if status else ""
        return self.server.api("GET", f"/approvals?supervisor_id={self.id}{wanted}")["items"]

    def held(self):
        return until(lambda: self.approvals("PENDING"))[0]["id"]

    def approve(self, **body):
        self.server.api("PUT", f"/approvals/{self.held()}/approve", **body)

    def reject(self, **body):
        self.server.api("PUT", f"/approvals/{self.held()}/reject", **body)

    def alerts(self):
        return self.server.api("GET", f"/supervisors/{self.id}/alerts")["items"]

    def instances(self):
        query = "query($name: String!) { agent(name: $name) { instances { name connected } } }"
        return self.server.graphql(query, name=self.name)["agent"]["instances"] if self.record() else []

    def connected(self):
        until(lambda: any(each["connected"] for each in self.instances()))

    def order(self, kind, target=None, **details):
        asked = self.server.api(
            "POST",
            "/interventions",
            intervention_type=kind,
            target_id=target or self.name,
            reason="A test.",
            action_details=details,
        )
        if asked["status"] == "PENDING":
            self.server.api("PUT", f"/interventions/{asked['id']}/approve")
        return asked["id"]

    def ended(self, intervention):
        """Its status, and what its executors said."""
        query = "query($id: UUID!) { intervention(id: $id) { status commands { message } } }"

        def end():
            found = self.server.graphql(query, id=intervention)["intervention"]
            return found["status"] in ("COMPLETED", "FAILED") and found

        found = until(end)
        return found["status"], [command["message"] for command in found["commands"]]

    def steer(self, message):
        self.connected()
        assert self.ended(self.order("AGENT_STEER", message=message))[0] == "COMPLETED"


def start_python(*args, **variables):
    return subprocess.Popen(
        [sys.executable, *map(str, args)],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, code=0):
    try:
        output, errors = process.communicate(timeout=PATIENCE * 2)
    finally:
        process.kill()
    assert process.returncode == code, errors
    return output
