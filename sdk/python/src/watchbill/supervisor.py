"""Builds a supervisor on the server from Python, and serves its function agents."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _fleet, runs
from ._background import Jobs, block_on, log, running_loop, wait_on
from ._instance import CLOSE_TIMEOUT
from ._names import checked_name, not_one_string
from ._values import without_none
from .agent import Agent
from .client import Client
from .delegates import Delegate, FunctionAgent, HostedAgent, HttpTool, as_agent
from .errors import WatchbillError
from .policies import RunPolicy
from .runs import Run, RunContext

_POLL_INTERVAL = 0.25
_DEFAULT_NAME = "supervisor"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on one run. What is left out stays as it is on the server, or has its default."""

    max_steps: int | None = None
    max_depth: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: int | None = None
    max_repeats: int | None = None
    max_corrections: int | None = None


class Supervisor:
    """A root supervisor with its agents and policies. It needs an admin's token.

    Nothing is sent until `build`, `start`, `run` or `with`. Function agents are served from then until `close`.

    Args:
        agents: Hosted agents and functions, in the order that the sequential pattern uses.
        policies: Run policies, or whole policy documents such as guards.
        plan_approval: A person approves the plan before any agent runs.
            Like the keys of `limits` and `quality`, it stays as it is on the server unless you give it.
        name: Building under a known name changes that supervisor. By default "supervisor".
        model: The name of a model on the server. By default, its default.
        The rest are the keys of `runs` in a fleet file, and `url` and `token` as for `Agent`.
    """

    def __init__(
        self,
        *,
        agents: Sequence[Delegate],
        policies: Sequence[RunPolicy | Mapping[str, Any]] = (),
        plan_approval: bool | None = None,
        name: str | None = None,
        description: str | None = None,
        pattern: Literal["SUPERVISOR", "SEQUENTIAL", "PARALLEL", "ITERATIVE"] = "SUPERVISOR",
        model: str | None = None,
        prompt: str | None = None,
        tools: Sequence[str | HttpTool] = (),
        limits: Limits | None = None,
        on_failure: Literal["FAIL_FAST", "COLLECT"] | None = None,
        quality: Mapping[str, Any] | None = None,
        approval_deadline_seconds: int | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        not_one_string("tools", tools)
        self._is_named = name is not None
        self.name = name = _DEFAULT_NAME if name is None else checked_name("The supervisor's name", name)
        self.id: str | None = None
        """Known once it has been built."""
        self.client = Client(url=url, token=token)
        self._agents = [as_agent(each) for each in agents]
        self._workers: list[Agent] = []
        self._serving = Jobs()
        self._building = asyncio.Lock()

        names = [each.name for each in self._agents]
        delegates = [each for each in names if each != (quality or {}).get("monitor")]
        if not delegates:
            raise ValueError("A supervisor needs at least one agent.")
        if twice := [each for each, count in Counter(names).items() if count > 1]:
            raise ValueError(f"Two agents are named {twice[0]!r}.")
        settings = {
            "pattern": pattern,
            "model": model,
            "prompt": prompt,
            "delegates": delegates,
            "tools": _tool_names(tools),
            "plan_approval": plan_approval,
            "approval_deadline_seconds": approval_deadline_seconds,
            "on_failure": on_failure,
            "limits": limits and without_none(dataclasses.asdict(limits)),
            "quality": quality,
        }
        hosted_tools = [tool for each in self._agents if isinstance(each, HostedAgent) for tool in each.tools]
        self._section = {
            **without_none({"name": name, "description": description}),
            "runs": without_none(settings),
            "tools": _tool_section([*tools, *hosted_tools]),
            "agents": [_agent_section(each) for each in self._agents],
            **_policy_sections(name, policies, set(delegates)),
        }

    def build(self) -> "Supervisor":
        """Makes the server match, and begins to serve the function agents."""
        block_on(self._build(None))
        return self

    async def abuild(self) -> "Supervisor":
        """As `build`. Async function agents run on the caller's loop."""
        await wait_on(self._build(running_loop()))
        return self

    def start(
        self,
        request: str,
        *,
        context: RunContext | None = None,
        user: str | None = None,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Starts a run and returns at once."""
        fields = {"context": context, "user": user, "data": data, "idempotency_key": idempotency_key}
        return block_on(self._start(None, request, fields))

    async def astart(
        self,
        request: str,
        *,
        context: RunContext | None = None,
        user: str | None = None,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        fields = {"context": context, "user": user, "data": data, "idempotency_key": idempotency_key}
        return await wait_on(self._start(running_loop(), request, fields))

    def run(
        self,
        request: str,
        *,
        context: RunContext | None = None,
        user: str | None = None,
        data: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Run:
        """Starts a run and waits for its end. Look at its `status`: a failure is not raised."""
        return self.start(request, context=context, user=user, data=data).wait(timeout)

    async def arun(
        self,
        request: str,
        *,
        context: RunContext | None = None,
        user: str | None = None,
        data: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Run:
        return await (await self.astart(request, context=context, user=user, data=data)).await_end(timeout)

    def close(self) -> None:
        """Stops serving the function agents. The supervisor stays on the server."""
        block_on(self._close())

    async def aclose(self) -> None:
        await wait_on(self._close())

    def __enter__(self) -> "Supervisor":
        return self.build()

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Supervisor":
        return await self.abuild()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _build(self, home: asyncio.AbstractEventLoop | None) -> None:
        connection = self.client._connection
        async with self._building:
            if self.id is not None:
                return
            self.id = await _fleet.apply(connection, self._section, self._is_named)
            for each in self._agents:
                if isinstance(each, FunctionAgent):
                    worker = Agent(each.name, url=connection.url, token=connection.token, commands=False)
                    self._workers.append(worker)
                    self._serving.start(_serve(worker, each, home))

    async def _start(
        self, home: asyncio.AbstractEventLoop | None, request: str, fields: Mapping[str, Any]
    ) -> Run:
        await self._build(home)
        return await runs.start(self.client._connection, supervisor_id=self.id, request=request, **fields)

    async def _close(self) -> None:
        async with self._building:
            workers, self._workers, self.id = self._workers, [], None
            self._serving.cancel()
            await asyncio.gather(*(each._instance.close(True, CLOSE_TIMEOUT) for each in workers))
            await self.client._connection.close()


async def _serve(worker: Agent, agent: FunctionAgent, home: asyncio.AbstractEventLoop | None) -> None:
    try:
        await worker._work(agent._perform, home, agent.concurrency, _POLL_INTERVAL, False, is_delegated=True)
    except WatchbillError as error:
        log.error("Watchbill agent %s has stopped taking work: %s", agent.name, error)


def _tool_names(tools: Sequence[str | HttpTool]) -> list[str]:
    for tool in tools:
        if not isinstance(tool, str | HttpTool):
            raise TypeError(f"The server calls tools, so one must be a name or an HttpTool, not {tool!r}")
    return [tool if isinstance(tool, str) else tool.name for tool in tools]


def _tool_section(tools: Sequence[str | HttpTool]) -> dict[str, Any]:
    section: dict[str, Any] = {}
    for tool in tools:
        if isinstance(tool, HttpTool):
            settings = without_none({**vars(tool), "name": None})
            if section.setdefault(tool.name, settings) != settings:
                raise ValueError(f"Two different tools are named {tool.name!r}.")
    return section


def _agent_section(agent: HostedAgent | FunctionAgent) -> dict[str, Any]:
    section = {"name": agent.name, "description": agent.description}
    if isinstance(agent, FunctionAgent):
        return {**section, "capacity": agent.concurrency}
    hosted = {"prompt": agent.prompt, "model": agent.model, "tools": _tool_names(agent.tools)}
    return {**section, "hosted": without_none(hosted)}


def _policy_sections(
    supervisor: str, policies: Sequence[RunPolicy | Mapping[str, Any]], delegates: set[str]
) -> dict[str, Any]:
    documents, assignments = [], []
    counts = Counter[str]()
    for policy in policies:
        if isinstance(policy, RunPolicy):
            # The server only warns of this, and a misspelt name would leave the real agent unbound.
            if unknown := policy._agents() - delegates:
                raise ValueError(
                    f"{type(policy).__name__} names {', '.join(sorted(unknown))}, "
                    f"but the agents are {', '.join(sorted(delegates))}."
                )
            keys = {
                "name": policy.name,
                "description": policy.description,
                "definition": policy._definition(),
            }
            document = without_none({**keys, "policy_type": policy.policy_type})
        elif isinstance(policy, Mapping):
            document = dict(policy)
        else:
            raise TypeError(f"A policy must be a run policy or a document, not {policy!r}")
        kind = str(document.get("policy_type")).lower().replace("_", "-")
        counts[kind] += 1
        name = _fleet.policy_prefix(supervisor) + (document.get("name") or f"{kind}-{counts[kind]}")
        documents.append({**document, "name": name})
        is_shadow = isinstance(policy, RunPolicy) and policy.shadow
        assignments.append({"policy": name, "mode": "SHADOW" if is_shadow else "ENFORCE"})
    return {"policies": documents, "assignments": assignments}
