"""Runs scenarios and writes their recordings. Use scripts/interop, which installs the packages first.

A recording has the `packages` installed, the `exports` in the order sent (each body gzipped, then in base64),
and the `truth`: what the scripted model served and which tools ran, whatever the spans say.
"""

import argparse
import base64
import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from provider import Provider
from scenarios import SCENARIOS
from server import Server

HERE = Path(__file__).resolve().parent
RECORDINGS = HERE / "recordings"


def environment(scenario, packages, url, home):
    """Nothing is inherited but the PATH, so no real key or endpoint can reach a program."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "PYTHONPATH": str(packages),
        "HTTPS_PROXY": url,
        "PYTHONWARNINGS": "ignore",
        "NO_PROXY": "127.0.0.1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "LANGSMITH_TRACING": "false",
        "TRACELOOP_TELEMETRY": "false",
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_BASE_URL": url,
        "GOOGLE_GEMINI_BASE_URL": url,
        **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"], "scripted"),
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": str(scenario.batch),
        "OTEL_BSP_SCHEDULE_DELAY": "60000",
        "SHOP_LEDGER": f"{url}/ledger",
        "SHOP_INSTRUMENTORS": " ".join(scenario.instrumentors),
        **scenario.env,
    }


def command(scenario, packages, home):
    program, *arguments = scenario.program.split()
    if program.endswith(".py"):
        return [sys.executable, "-S", HERE / "programs" / program, *arguments]
    # Node looks for a module's imports beside it.
    Path(home, "node_modules").symlink_to(packages / "node_modules")
    return ["node", shutil.copy(HERE / "programs" / program, home), *arguments]


def versions(packages):
    pins = re.findall(r"(@?[\w/.-]+)(?:\[\w+\])?(?:==|@)(\S+)", (packages / "installed").read_text())
    return dict(sorted(pins))


def check_private(body, *paths):
    host = socket.gethostname()
    # A short host name would turn up in random ids.
    for private in [*map(str, paths), *([host] if len(host) > 5 else [])]:
        assert private.encode() not in body, f"An export holds {private}."


def record(name, cache):
    scenario = SCENARIOS[name]
    packages = cache / f"interop-{scenario.group}"
    with Server(Provider(scenario.script)) as server, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            env = environment(scenario, packages, server.url, home)
            subprocess.run(command(scenario, packages, home), env=env, cwd=home, check=True, timeout=300)
        finally:
            server.shutdown()
    assert not server.refused_hosts, f"The program tried to reach {server.refused_hosts}."
    assert server.exports, "The program exported nothing."
    for _, body in server.exports:
        check_private(body, HERE, cache, home)
    recording = {
        "packages": versions(packages),
        "exports": [
            {"content_type": content_type, "body": base64.b64encode(gzip.compress(body, mtime=0)).decode()}
            for content_type, body in server.exports
        ],
        "truth": server.provider.truth() | {"not_exported": scenario.not_exported.split()},
    }
    (RECORDINGS / f"{name}.json").write_text(json.dumps(recording, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", action="store_true", help="only list the groups of packages they need")
    parser.add_argument("--cache", type=Path, help="where the groups are installed")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    names = options.names or list(SCENARIOS)
    if unknown := [name for name in names if name not in SCENARIOS]:
        parser.error(f"no scenario is named {unknown[0]}. There are: {', '.join(SCENARIOS)}")
    if options.groups:
        print(*sorted({SCENARIOS[name].group for name in names}))
        return
    for name in names:
        print(f"==> Recording {name}", file=sys.stderr)
        record(name, options.cache)


if __name__ == "__main__":
    main()
