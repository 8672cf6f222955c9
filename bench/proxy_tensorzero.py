"""Starts TensorZero's gateway with a config file, prints its URL, and keeps it up until the input ends."""

import sys
from types import SimpleNamespace

from tensorzero import patch_openai_client

if __name__ == "__main__":
    # The gateway lives as long as the client that was pointed at it.
    client = patch_openai_client(SimpleNamespace(), config_file=sys.argv[1], async_setup=False)
    print(client.base_url, flush=True)
    sys.stdin.read()
