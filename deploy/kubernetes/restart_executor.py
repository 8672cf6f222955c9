"""Takes Watchbill's signed commands, and restarts the Deployment that an agent's `deployment` label names."""

import base64
import hmac
import json
import os
import re
import ssl
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

KEY = base64.b64decode(os.environ["SIGNING_SECRET"].removeprefix("whsec_"))
API = os.environ.get("KUBERNETES_API", "https://kubernetes.default.svc")
ACCOUNT = Path(os.environ.get("SERVICE_ACCOUNT", "/var/run/secrets/kubernetes.io/serviceaccount"))
MAX_BODY_BYTES = 1 << 20
MAX_AGE_SECONDS = 300


def perform(command: dict[str, Any]) -> tuple[bool, str]:
    kind, name = (
        command.get("intervention_type"),
        command.get("agent", {}).get("labels", {}).get("deployment", ""),
    )
    if kind in ("AGENT_PAUSE", "AGENT_RESUME", "AGENT_QUARANTINE", "AGENT_RELEASE"):
        return True, "It holds at the gate alone; the pods keep running."
    if kind != "AGENT_RESTART":
        return False, "This executor can only restart."
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        return False, "The agent has no `deployment` label that names a Deployment."
    # A command that comes twice makes the same patch, which changes nothing.
    patch = {"spec": {"template": {"metadata": {"annotations": {"watchbill/restart": command["id"]}}}}}
    namespace, token = ((ACCOUNT / file).read_text().strip() for file in ("namespace", "token"))
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
    url = f"{API}/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt") if API.startswith("https") else None
    try:
        urlopen(
            Request(url, json.dumps(patch).encode(), headers, method="PATCH"), timeout=10, context=trust
        ).close()
    except HTTPError as refusal:
        return False, f"Kubernetes answered {refusal.code} for {name}."
    return True, f"Began to roll the Deployment {name}."


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        length = self.headers.get("content-length", "")
        body = self.rfile.read(min(int(length), MAX_BODY_BYTES)) if length.isdecimal() else b""
        if not self.is_signed(body):
            self.send_error(401)
            return
        ok, message = perform(json.loads(body)["data"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ok": ok, "message": message}).encode())

    def is_signed(self, body: bytes) -> bool:
        message_id, sent, given = (
            self.headers.get(f"webhook-{part}", "") for part in ("id", "timestamp", "signature")
        )
        right = b"v1," + base64.b64encode(hmac.digest(KEY, f"{message_id}.{sent}.".encode() + body, "sha256"))
        is_fresh = sent.isdecimal() and abs(time.time() - float(sent)) <= MAX_AGE_SECONDS
        return is_fresh and any(hmac.compare_digest(right, each.encode()) for each in given.split())


if __name__ == "__main__":
    server = ThreadingHTTPServer((os.environ.get("HOST", ""), int(os.environ.get("PORT", "8080"))), Handler)
    print("Listening", flush=True)
    server.serve_forever()
