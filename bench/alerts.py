"""A storm of one alert from every agent, posted alike to Watchbill and to Alertmanager."""

import random
import shutil
import time
from datetime import UTC, datetime, timedelta

import workload
from harness import CACHE, Load, Server, agree, free_port, row, scratch, serving, watchbill

PATH = "/api/v2/alerts"
STARTED = datetime.now(UTC)
ROUTE = "route: {receiver: nobody, group_by: [alertname, team]}\nreceivers: [{name: nobody}]\n"


def alert(number: int) -> workload.Json:
    labels = {
        "alertname": "HighLatency",
        "agent": workload.agent_name(number),
        "team": f"team-{number // 100}",
    }
    times = {"startsAt": STARTED.isoformat(), "endsAt": (STARTED + timedelta(hours=1)).isoformat()}
    return {"labels": labels, "annotations": {"summary": "It is slow."}, **times}


def storm(server: Server) -> list[Load]:
    server.post(PATH, [alert(number) for number in range(workload.AGENTS)])
    draw = random.Random(0).randrange
    bodies = [
        [[alert(draw(workload.AGENTS)) for _ in range(size)] for _ in range(8_000 // size)]
        for size in (1, 64)
    ]
    return [server.load(PATH, some) for some in bodies]


def against_alertmanager() -> None:
    with scratch() as folder, watchbill(folder) as server:
        server.apply(workload.fleet([]))
        ours = storm(server.for_agents())
        # Repeats are counted once a second.
        time.sleep(2)
        groups = server.graphql("{ alertGroups { nodes { id alertCount } } }")["alertGroups"]["nodes"]
        firings = "query($id: UUID!) { firings(groupId: $id, first: 500) { nodes { count } } }"
        our_groups = [len(server.graphql(firings, id=group["id"])["firings"]["nodes"]) for group in groups]
        sent = ours[0].requests + ours[1].requests * 64
        agree(
            "whether every answered alert is counted",
            sum(group["alertCount"] for group in groups) >= sent,
            True,
        )
    with scratch() as folder:
        port, unpacked = free_port(), CACHE / "prometheus"
        (folder / "route.yml").write_text(ROUTE)
        program = shutil.which("alertmanager") or unpacked / "usr/bin/prometheus-alertmanager"
        files = [f"--config.file={folder}/route.yml", f"--storage.path={folder}"]
        command = [program, *files, f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
        with serving(command, port, folder, cwd=unpacked if unpacked.exists() else folder) as server:
            theirs = storm(server)
            agree(
                "groups", our_groups, [len(group["alerts"]) for group in server.call("GET", f"{PATH}/groups")]
            )
    for work, size, our, their in zip(("one a request", "64 a request"), (1, 64), ours, theirs, strict=True):
        rates = f"{our.per_second * size:,.0f}/s", f"Alertmanager {their.per_second * size:,.0f}/s"
        row(f"Alerts, {work}", *rates, f"{our.per_second / their.per_second:.2f}×")
