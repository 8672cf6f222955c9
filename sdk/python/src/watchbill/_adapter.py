"""What the adapters for frameworks have in common."""

import contextlib
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ._background import block_on, wait_on
from ._gate import Call, checked_timeout
from ._guard import lending
from ._names import not_one_string, usable_name
from .agent import Agent, _conversation
from .errors import UngatedTool
from .permit import Permit


class Adapter:
    def __init__(
        self,
        agent: Agent,
        timeout: float | None,
        allow_if_unreachable: Collection[str],
        ungated: Collection[str],
    ) -> None:
        if not isinstance(agent, Agent):
            raise TypeError(
                f"An adapter needs a watchbill.Agent, not {type(agent).__module__}.{type(agent).__name__}"
            )
        for what, tools in (("allow_if_unreachable", allow_if_unreachable), ("ungated", ungated)):
            not_one_string(what, tools)
            if isinstance(tools, bool):
                raise TypeError(f"{what} must be a list of tools' names")
        self.agent = agent
        self._timeout = checked_timeout(timeout)
        self._allow_if_unreachable = frozenset(allow_if_unreachable)
        self._ungated = frozenset(ungated)
        agent.steering.listen()

    def call(self, tool: str, args: Mapping[str, Any], conversation: object = None) -> Call:
        """The options of `@agent.guard` hold for a tool of that name, since the guard will not ask again."""
        guards = self.agent._guards.get(tool, set())
        goes_ahead = tool in self._allow_if_unreachable or (
            bool(guards) and all(each.allow_if_unreachable for each in guards)
        )
        timeouts = [each.timeout for each in guards if each.timeout is not None]
        call = self.agent._call(tool, args, min(timeouts, default=self._timeout), goes_ahead)
        call.conversation = _conversation_or(conversation)
        return call

    def ask(self, call: Call) -> Permit:
        return block_on(self.agent._instance.gate.ask(call))

    async def aask(self, call: Call) -> Permit:
        return await wait_on(self.agent._instance.gate.ask(call))

    @contextlib.contextmanager
    def using(self, permit: Permit) -> Iterator[None]:
        """Around the tool itself. What it checks or reports goes into the call's conversation."""
        token = _conversation.set(permit.conversation)
        try:
            with permit, lending(self.agent, permit):
                yield
        finally:
            _conversation.reset(token)

    def refuse_ungated(self, tools: Iterable[str]) -> None:
        if names := sorted(set(tools) - self._ungated):
            raise UngatedTool(
                f"Watchbill cannot check calls of {', '.join(names)}, which do not pass through the adapter. "
                f"Take them out, or accept that with ungated={names!r}."
            )

    def steering(self) -> list[str]:
        return [f"A message from your supervisor: {message}" for message in self.agent.steering.take()]

    def report_model_call(
        self,
        began: float | None,
        model: str | None,
        conversation: object = None,
        *,
        tokens: tuple[int, int] | None = None,
        error: BaseException | None = None,
    ) -> None:
        """`began` is a reading of `time.perf_counter`."""
        input_tokens, output_tokens = tokens or (None, None)
        self.agent.model_call(
            model,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            conversation=_conversation_or(conversation),
            ok=error is None,
            duration_ms=None if began is None else round((time.perf_counter() - began) * 1000, 3),
            data=None if error is None else {"error": type(error).__name__},
        )


def _conversation_or(frameworks_own: object) -> str | None:
    return _conversation.get() or (None if frameworks_own is None else usable_name(str(frameworks_own)))
