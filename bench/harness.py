"""Starts servers on loopback, talks to them, and puts load on them."""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "watchbill"
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parent / "target")) / "release"
ADMIN_TOKEN = "bench-admin-token"
SECONDS = int(os.environ.get("BENCH_SECONDS", "10"))


def agree(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise SystemExit(f"The answers differ on {what}: {str(ours)[:300]} against {str(theirs)[:300]}")


def row(work: str, ours: str, peer: str = "", ratio: str = "") -> None:
    print(f"| {work} | {ours} | {peer} | {ratio} |", flush=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """On the cache's disk, since the usual temporary folder may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=CACHE) as folder:
        yield Path(folder)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def figures(*command: object, env: Mapping[str, str] | None = None) -> Any:
    """The JSON that a command prints last."""
    line = [str(part) for part in command]
    printed = subprocess.run(line, check=True, stdout=subprocess.PIPE, env={**os.environ, **(env or {})})
    return json.loads(printed.stdout.splitlines()[-1])


@dataclass
class Load:
    requests: int
    per_second: float
    p50_ms: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.per_second:,.0f}/s, p99 {self.p99_ms:,.1f} ms"


@dataclass
class Server:
    port: int
    pid: int
    folder: Path
    token: str = ADMIN_TOKEN

    def __post_init__(self) -> None:
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}

    def call(self, method: str, path: str, body: object = None) -> Any:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.request(method, path, None if body is None else json.dumps(body), self.headers)
        answer = connection.getresponse()
        text = answer.read()
        connection.close()
        if answer.status >= 300:
            raise RuntimeError(f"{method} {path} gave {answer.status}: {text[:500]!r}")
        return json.loads(text or "null")

    def post(self, path: str, body: object = None) -> Any:
        return self.call("POST", path, body)

    def graphql(self, query: str, **variables: object) -> Any:
        answer = self.post("/graphql", {"query": query, "variables": variables})
        if "errors" in answer:
            raise RuntimeError(f"{query} gave {answer['errors']}")
        return answer["data"]

    def apply(self, root: Mapping[str, object]) -> str:
        """Applies a fleet file with this one root, and gives its id."""
        apply = "mutation($source: String!) { applyFleet(source: $source) { changed } }"
        self.graphql(apply, source=json.dumps({"supervisors": [root]}))
        named = self.graphql(
            "query($name: String) { supervisorNamed(name: $name) { id } }", name=root["name"]
        )
        return str(named["supervisorNamed"]["id"])

    def for_agents(self) -> "Server":
        """The same server, with a stored token like an agent's, which can be revoked."""
        token = self.post("/api/v1/tokens", {"name": "bench", "role": "ADMIN"})["token"]
        return Server(self.port, self.pid, self.folder, token)

    def megabytes(self, measure: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(measure)) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def syncs(self) -> int:
        return (self.folder / "syncs").stat().st_size

    def load(
        self,
        path: str,
        bodies: Iterable[object],
        connections: int = 64,
        seconds: int = SECONDS,
        may_fail: bool = False,
        script: Path = HERE / "load.lua",
    ) -> Load:
        """With `may_fail`, requests that fail are told of, and count as answered."""
        lines = self.folder / f"bodies-{self.port}.jsonl"
        lines.write_text("".join(json.dumps(body, separators=(",", ":")) + "\n" for body in bodies))
        headers = [f"-H{name}: {value}" for name, value in self.headers.items()]
        shape = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout=60", f"-s{script}"]
        done = figures("wrk", *shape, *headers, self.url + path, "--", lines, random.getrandbits(31))
        if not may_fail:
            agree(f"how many requests to {path} failed", done["failed"], 0)
        elif done["failed"]:
            print(f"{done['failed']} of {done['requests']} requests to {path} failed.", file=sys.stderr)
        return Load(
            done["requests"], done["requests"] * 1e6 / done["micros"], done["p50"] / 1e3, done["p99"] / 1e3
        )


@contextmanager
def serving(command: Sequence[object], port: int, folder: Path, **options: Any) -> Iterator[Server]:
    log = folder / f"{port}.log"
    options = {"cwd": folder, **options, "env": {**os.environ, **options.get("env", {})}}
    with (
        log.open("w") as output,
        subprocess.Popen([str(part) for part in command], stdout=output, stderr=output, **options) as process,
    ):
        try:
            while not is_listening(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} has stopped:\n{log.read_text()[-2000:]}")
                time.sleep(0.05)
            yield Server(port, process.pid, folder)
        finally:
            process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def watchbill(
    folder: Path,
    database: str | None = None,
    sync_ms: int | None = None,
    config: str = "",
    env: Mapping[str, str] | None = None,
) -> Iterator[Server]:
    """With `sync_ms`, each sync takes that much longer, and is counted."""
    env = {"WATCHBILL_ADMIN_TOKEN": ADMIN_TOKEN, **(env or {})}
    if sync_ms is not None:
        library = folder / "slow_sync.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "slow_sync.c"], check=True)
        env |= {"LD_PRELOAD": str(library), "SYNC_LOG": "syncs", "SYNC_MICROS": str(sync_ms * 1000)}
    port, database = free_port(), database or f"sqlite://{folder}/watchbill.db"
    (folder / "config.toml").write_text(f"[limits]\nevents_per_second = 1000000\n{config}")
    command = [
        BUILT / "watchbill",
        "serve",
        f"--listen=127.0.0.1:{port}",
        f"--database={database}",
        "--config=config.toml",
    ]
    with serving(command, port, folder, env=env) as server:
        yield server


@contextmanager
def postgres() -> Iterator[str]:
    """A new cluster with its usual settings, syncs included. Gives its URL."""
    programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    # PostgreSQL refuses to run as root, and its own user cannot enter root's cache.
    owner = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="watchbill-bench-", dir="/var/tmp") as name:
        folder, port = Path(name), free_port()
        if owner:
            subprocess.run(["chown", owner, folder], check=True)
        make = [str(programs / "initdb"), "-Ddata", "-Upostgres", "-Atrust", "-EUTF8", "--no-locale"]
        subprocess.run(make, check=True, cwd=folder, user=owner, stdout=subprocess.DEVNULL)
        with serving(
            [programs / "postgres", "-Ddata", f"-p{port}", "-h127.0.0.1", "-k", ""], port, folder, user=owner
        ):
            ready = [str(programs / "pg_isready"), "-q", "-h127.0.0.1", f"-p{port}"]
            while subprocess.run(ready, check=False).returncode:
                time.sleep(0.05)
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
