"""An agent that claims tasks over HTTP and notes each in a file. Usage: worker.py NAME LOG"""

import json
import os
import sys
import time
from urllib.request import Request, urlopen

name, log = sys.argv[1:]


def post(route, body):
    headers = {"Authorization": f"Bearer {os.environ['WATCHBILL_TOKEN']}"}
    with urlopen(
        Request(f"{os.environ['WATCHBILL_URL']}/api/v1/{route}", json.dumps(body).encode(), headers)
    ) as reply:
        return json.load(reply)


while True:
    task = post(f"agents/{name}/tasks/claim", {})["task"]
    print(end=".", flush=True)
    if task is None:
        time.sleep(0.05)
        continue
    with open(log, "a") as file:
        print(name, task["title"], file=file)
    post(f"tasks/{task['id']}/complete", {"lease_id": task["lease_id"]})
