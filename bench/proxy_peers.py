"""The providers that stand behind a model proxy, and the other proxies. All of them stay on loopback."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from harness import CACHE, HERE, Server, free_port, serving
from proxy_provider import MODEL, completion

PROVIDER_KEY = "bench-provider-key"


@dataclass
class Endpoint:
    """Where an OpenAI client would be pointed, and the name that the model has there."""

    server: Server
    base: str
    model: str = MODEL

    def __post_init__(self) -> None:
        self.base_url = self.server.url + self.base
        self.path = f"{self.base}/chat/completions"


@contextmanager
def instant_provider(folder: Path) -> Iterator[Endpoint]:
    """nginx, with a reply that differs only in its id."""
    port, kinds = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off;
        master_process off;
        user {folder.owner()} {folder.group()};
        pid nginx.pid;
        events {{ worker_connections 1024; }}
        http {{
            access_log off;
            keepalive_requests 1000000000;
            default_type application/json;
            {" ".join(f"{kind}_temp_path nginx-temp;" for kind in kinds)}
            server {{
                listen 127.0.0.1:{port};
                location = /v1/chat/completions {{ return 200 '{json.dumps(completion("$request_id"))}'; }}
            }}
        }}
    """)
    command = [CACHE / "nginx/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with serving(command, port, folder) as server:
        yield Endpoint(server, "/v1")


def scripted_provider(folder: Path) -> AbstractContextManager[Server]:
    port = free_port()
    return serving([sys.executable, HERE / "proxy_provider.py", port], port, folder)


@contextmanager
def tensorzero(folder: Path, provider: Endpoint) -> Iterator[Endpoint]:
    """It has no database, so it records nothing."""
    (config := folder / "tensorzero.toml").write_text(f"""
        [gateway]
        disable_pseudonymous_usage_analytics = true
        observability.enabled = false

        [models.bench]
        routing = ["instant"]

        [models.bench.providers.instant]
        type = "openai"
        model_name = "{MODEL}"
        api_base = "{provider.base_url}/"
        api_key_location = "env::PROVIDER_KEY"
    """)
    env = {"PYTHONPATH": str(CACHE / "tensorzero"), "PROVIDER_KEY": PROVIDER_KEY}
    command = [sys.executable, "-Wignore", str(HERE / "proxy_tensorzero.py"), str(config)]
    # It chooses its own port, and stops when its input is closed.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True) as peer:
        url = urlsplit(next((line for line in peer.stdout or () if line.startswith("http")), "").strip())
        if url.port is None:
            raise RuntimeError("TensorZero did not start.")
        server = Server(url.port, peer.pid, folder)
        yield Endpoint(server, url.path.rstrip("/"), "tensorzero::model_name::bench")


@contextmanager
def litellm(folder: Path, provider: Endpoint) -> Iterator[Endpoint]:
    """With a worker for each core. It has no database, so it keeps no budget and records nothing."""
    port, key = free_port(), f"sk-{os.urandom(16).hex()}"
    route = {"model": f"openai/{MODEL}", "api_base": provider.base_url, "api_key": PROVIDER_KEY}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": route}],
        "general_settings": {"master_key": key},
        "litellm_settings": {"telemetry": False},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    # It would fetch each of these.
    lists = (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    )
    env = {f"LITELLM_LOCAL_{name}": "True" for name in lists}
    env |= {"PYTHONPATH": str(CACHE / "litellm"), "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
    program = [CACHE / "python3.12/bin/python", CACHE / "litellm/bin/litellm", "--config=litellm.yaml"]
    options = ["--host=127.0.0.1", f"--port={port}", f"--num_workers={len(os.sched_getaffinity(0))}"]
    # By default it would restart a worker that takes five seconds to load.
    options.append("--timeout_worker_healthcheck=120")
    with serving([*program, *options], port, folder, env=env) as server:
        yield Endpoint(Server(port, server.pid, folder, key), "/v1")
