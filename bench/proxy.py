"""The model proxy, beside a direct call to the same provider, TensorZero and LiteLLM."""

import json
import random
import resource
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from statistics import median

import workload
from gate import ratio_of
from harness import ADMIN_TOKEN, BUILT, HERE, SECONDS, Load, Server, agree, row, scratch, watchbill
from proxy_peers import PROVIDER_KEY, Endpoint, instant_provider, litellm, scripted_provider, tensorzero
from proxy_provider import FIRST_TEXT, MODEL, TEXT, USAGE
from workload import AGENTS, Json

OPEN_STREAMS = 1_000
CONVERSATIONS, TURNS, EARLY_TURN, RESULT_BYTES = 5, 200, 10, 4_700
ALLOWED_AMOUNT, DENIED_AMOUNT = 40, 4_000
GUARD = workload.guard(0, "tool.name == 'refund' && tool.args.amount > 100")
INSTRUCTIONS = "You work at a support desk. Look an order up before you refund it, and be brief. " * 8
PARAMETERS = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
TOOL = {"name": "refund", "description": "Pays an order back.", "parameters": PARAMETERS}
# What wrk runs: the usual script, with each of its requests sent as another agent.
AS_MANY_AGENTS = """
local format, names, made = wrk.format, {%s}, 0
function wrk.format(...)
  made = made + 1
  wrk.headers["X-Watchbill-Agent"] = names[made %% #names + 1]
  return format(...)
end
dofile([[%s]])
"""


def request(to: Endpoint, order: str, amount: int = ALLOWED_AMOUNT) -> Json:
    """About 1 KB."""
    messages = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": f"Please refund order {order}. The amount is {amount}"},
    ]
    tools = [{"type": "function", "function": TOOL}]
    return {"model": to.model, "max_tokens": 256, "messages": messages, "tools": tools}


class Client:
    """One connection, which is kept between calls."""

    def __init__(self, to: Endpoint) -> None:
        self.to, self.connection = to, HTTPConnection("127.0.0.1", to.server.port, timeout=60)

    def close(self) -> None:
        self.connection.close()

    def send(self, agent: int, body: Json) -> tuple[HTTPResponse, float]:
        """With the time at which sending began."""
        headers = {**self.to.server.headers, "X-Watchbill-Agent": workload.agent_name(agent % AGENTS)}
        encoded, began = json.dumps(body).encode(), time.perf_counter()
        self.connection.request("POST", self.to.path, encoded, headers)
        answer = self.connection.getresponse()
        if answer.status != 200:
            raise RuntimeError(f"{self.to.path} gave {answer.status}: {answer.read()[:500]!r}")
        return answer, began

    def complete(self, agent: int, body: Json) -> tuple[Json, float]:
        """Gives the model's message, and the milliseconds that it took."""
        answer, began = self.send(agent, body)
        text, took = answer.read(), time.perf_counter() - began
        message = json.loads(text)["choices"][0]["message"]
        agree(f"the text from {self.to.path}", message["content"], TEXT)
        return message, took * 1e3


class Stream:
    """A streamed call, read as far as its first text."""

    def __init__(self, client: Client, agent: int, amount: int = ALLOWED_AMOUNT) -> None:
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        answer, began = client.send(agent, request(client.to, uuid.uuid4().hex, amount) | streamed)
        chunks = (json.loads(line[5:]) for line in answer if line.startswith(b"data: {"))
        self.deltas = (choice["delta"] for chunk in chunks for choice in chunk["choices"])
        first = next((delta["content"] for delta in self.deltas if delta.get("content")), None)
        self.first_ms = (time.perf_counter() - began) * 1e3
        agree("the first text of a stream", first, FIRST_TEXT)

    def rest(self) -> tuple[str, str]:
        """Gives all of its text, and the arguments of its tool call."""
        deltas = list(self.deltas)
        calls = [call["function"] for delta in deltas for call in delta.get("tool_calls") or []]
        text = FIRST_TEXT + "".join(delta.get("content") or "" for delta in deltas)
        return text, "".join(call.get("arguments", "") for call in calls)

    def finish(self) -> None:
        agree("a stream", self.rest(), (TEXT, json.dumps({"amount": ALLOWED_AMOUNT})))


@contextmanager
def governed(folder: Path, provider: Endpoint, capture: str = "calls") -> Iterator[Endpoint]:
    """Watchbill with a fleet's token, a guard on `refund`, and a money budget that is never reached."""
    config = f'[providers.bench]\nprotocol = "openai"\nbase_url = "{provider.base_url}"\napi_key = "BENCH"\n'
    with watchbill(folder, config=config, env={"WATCHBILL_SECRET_BENCH": PROVIDER_KEY}) as server:
        budgets = [{"measure": "MONEY", "period": "MONTH", "limit": 10**6}]
        root = server.apply({**workload.fleet([GUARD], agents=0), "capture": capture, "budgets": budgets})
        wanted = {"name": "bench", "role": "AGENT", "fleet": True, "supervisor_id": root}
        token = server.post("/api/v1/tokens", wanted)["token"]
        yield Endpoint(Server(server.port, server.pid, folder, token), "/proxy/bench/v1")


def agents_of(admin: Server, after: str = "") -> list[Json]:
    page = admin.call("GET", f"/api/v1/agents?first=500{after}")
    return [*page["items"], *(agents_of(admin, f"&after={page['next']}") if page["next"] else ())]


def check_record(ours: Endpoint, answered: int) -> None:
    """There may be more than were answered, since wrk does not wait for its last calls."""
    admin = Server(ours.server.port, ours.server.pid, ours.server.folder)
    price = admin.graphql(
        f'{{ modelPrice(model: "{MODEL}") {{ rates {{ inputPerMillion outputPerMillion }} }} }}'
    )
    for_input, for_output = price["modelPrice"]["rates"].values()
    cost = (for_input * USAGE["prompt_tokens"] + for_output * USAGE["completion_tokens"]) / 1e6

    def recorded() -> tuple[int, int]:
        spent = admin.call("GET", "/api/v1/budgets")["items"][0]["spent"]
        stored = sum(agent["output_tokens"] for agent in agents_of(admin)) // USAGE["completion_tokens"]
        return min(stored, answered), min(round(spent / cost), answered)

    # A call may be settled just after its last byte is sent.
    deadline = time.monotonic() + 5
    while recorded() != (answered, answered) and time.monotonic() < deadline:
        time.sleep(0.1)
    agree("how many calls are stored, and how many charged", recorded(), (answered, answered))


def under_load(to: Endpoint, compared: int = 100, seconds: int = SECONDS) -> tuple[Load, Load, int]:
    """Gives the load at one connection, the load at 64, and how many calls were answered in all."""

    def compare() -> None:
        with closing(Client(to)) as client:
            for agent in range(compared):
                client.complete(agent, request(to, uuid.uuid4().hex))

    names = ", ".join(f'"{workload.agent_name(agent)}"' for agent in range(AGENTS))
    (script := to.server.folder / "agents.lua").write_text(AS_MANY_AGENTS % (names, HERE / "load.lua"))
    load = partial(to.server.load, to.path, [request(to, "@id")] * AGENTS, script=script)
    compare()
    warm_up = load(seconds=min(seconds, 2))
    # This also lets the calls end that the warm-up left behind.
    compare()
    lone, many = load(connections=1, seconds=min(seconds, 5)), load(seconds=seconds)
    return lone, many, 2 * compared + warm_up.requests + lone.requests + many.requests


def whole_calls() -> None:
    with scratch() as folder, instant_provider(folder) as provider:
        direct_lone, direct, _ = under_load(provider)
        with governed(folder, provider) as ours:
            # Each agent is registered by its first call, before any is timed.
            lone, many, answered = under_load(ours, compared=AGENTS)
            check_record(ours, answered)
        with tensorzero(folder, provider) as peer:
            peers = {"TensorZero": under_load(peer)}
        with litellm(folder, provider) as peer:
            # It needs longer, since one call of 64 can take it a second or more.
            peers["LiteLLM"] = under_load(peer, seconds=max(2 * SECONDS, 5))
    added = lone.p50_ms - direct_lone.p50_ms
    for name, (their_lone, _, _) in peers.items():
        theirs = their_lone.p50_ms - direct_lone.p50_ms
        work = f"Added to a lone model call of {direct_lone.p50_ms:.2f} ms, p50"
        row(work, f"{added:.2f} ms", f"{name} {theirs:.2f} ms", f"{added / theirs:.2f}×")
    for name, load in {"direct": direct, **{name: loads[1] for name, loads in peers.items()}}.items():
        row("Model calls, 64 at once", str(many), f"{name} {load}", ratio_of(many, load))


def first_text() -> None:
    def timed(client: Client, agent: int) -> float:
        stream = Stream(client, agent)
        stream.finish()
        return stream.first_ms

    agents, rounds = 20, 1 + SECONDS
    with (
        scratch() as folder,
        scripted_provider(folder) as server,
        governed(folder, provider := Endpoint(server, "/brief/v1")) as ours,
        closing(Client(ours)) as proxied,
        closing(Client(provider)) as direct,
    ):
        agree("the arguments of a denied call", Stream(proxied, 0, DENIED_AMOUNT).rest()[1], "")
        pairs = [(timed(proxied, n % agents), timed(direct, n % agents)) for n in range(agents * rounds)]
        check_record(ours, 1 + len(pairs))
    # The first round registers the agents.
    through, without = map(median, zip(*pairs[agents:], strict=True))
    row(
        "First text of a stream, with a guard on its tool call, p50",
        f"{through:.2f} ms",
        f"direct {without:.2f} ms",
        f"{through - without:.2f} ms later",
    )


def open_streams() -> None:
    with (
        scratch() as folder,
        scripted_provider(folder) as server,
        governed(folder, Endpoint(server, "/open/v1")) as ours,
        ExitStack() as clients,
    ):
        idle = ours.server.megabytes()
        streams = [Stream(clients.enter_context(closing(Client(ours))), n) for n in range(OPEN_STREAMS)]
        resident = ours.server.megabytes()
        server.post("/finish")
        for stream in streams:
            stream.finish()
        check_record(ours, OPEN_STREAMS)
        most = ours.server.megabytes("VmHWM")
    memory = f"{resident:.0f} MB resident; at most {most:.0f} MB as all end at once"
    row(f"{OPEN_STREAMS:,} open streams", memory, f"with none: {idle:.0f} MB")


def converse(ours: Endpoint, provider: Endpoint, agent: int) -> tuple[list[Json], list[tuple[float, float]]]:
    """Gives the last request's messages, and each turn's milliseconds through the proxy and directly."""
    body, draw, took = request(ours, uuid.uuid4().hex), random.Random(agent), []
    with closing(Client(ours)) as proxied, closing(Client(provider)) as direct:
        for turn in range(1, TURNS + 1):
            message, through = proxied.complete(agent, body)
            took.append((through, direct.complete(agent, body)[1]))
            if turn < TURNS:
                # It is random, so that only what is repeated can be saved.
                result = draw.randbytes(RESULT_BYTES * 4 // 9).hex(" ", 4)
                answer = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result}
                body["messages"] += [message, answer]
    return body["messages"], took


def kept_results(ours: Endpoint) -> list[str]:
    env = {"WATCHBILL_URL": ours.server.url, "WATCHBILL_TOKEN": ADMIN_TOKEN}
    logs = subprocess.check_output([BUILT / "watchbill", "conversations", "export"], env=env).splitlines()
    agree("how many conversations are recognised", len(logs), CONVERSATIONS)
    return results([message for log in logs for message in json.loads(log)["messages"]])


def results(messages: list[Json]) -> list[str]:
    return sorted(message["content"] for message in messages if message["role"] == "tool")


def long_conversations() -> None:
    with scratch() as folder, scripted_provider(folder) as server:
        provider = Endpoint(server, "/whole/v1")

        def on_disk() -> int:
            """It is read while the server is stopped, when the log has been folded into the file."""
            return sum(file.stat().st_size for file in folder.glob("watchbill.db*"))

        with governed(folder, provider, "content"):
            pass
        empty = on_disk()
        with governed(folder, provider, "content") as ours:
            said, times = zip(*(converse(ours, provider, n) for n in range(CONVERSATIONS)), strict=True)
            check_record(ours, CONVERSATIONS * TURNS)
            agree("the results that are kept", kept_results(ours), results([m for ms in said for m in ms]))
        disk = (on_disk() - empty) / CONVERSATIONS
    new = len(json.dumps(said[0]))
    work = f"Disk for a conversation of {TURNS} turns"
    row(work, f"{disk:,.0f} bytes", f"{new:,} bytes were new", f"{disk / new:.2f}×")
    for work, turn in ((f"Its {EARLY_TURN}th request", EARLY_TURN), ("Its last request", TURNS)):
        through, without = map(median, zip(*(took[turn - 1] for took in times), strict=True))
        # Each turn adds two messages to the two that it began with.
        size = len(json.dumps(said[0][: 2 * turn])) / 1e3
        ratio = f"{through / without:.1f}×"
        row(f"{work}, of {size:,.0f} KB", f"{through:.2f} ms", f"direct {without:.2f} ms", ratio)


def against_gateways() -> None:
    # The proxy has two sockets for each stream, and inherits this limit.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    whole_calls()
    first_text()
    open_streams()
    long_conversations()
