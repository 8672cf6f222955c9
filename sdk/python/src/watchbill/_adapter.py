"""What the adapters for frameworks have in common."""

import contextlib
import time
from collections.abc import Collection, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from ._background import block_on, log, wait_on
from ._delegation import calling
from ._gate import Call, checked_timeout
from ._guard import lending
from ._names import not_one_string, usable_name
from ._scope import conversation_id, inside
from ._turns import Turn, TurnFinder
from ._usage import Tokens
from .agent import Agent
from .errors import UngatedTool
from .permit import HeldCall, Permit

STEERING = "A message from your supervisor: "


class Adapter:
    def __init__(
        self,
        agent: Agent,
        timeout: float | None,
        allow_if_unreachable: Collection[str],
        ungated: Collection[str],
        suspend: bool | Collection[str],
    ) -> None:
        if not isinstance(agent, Agent):
            raise TypeError(
                f"An adapter needs a watchbill.Agent, not {type(agent).__module__}.{type(agent).__name__}"
            )
        for what, tools in (("allow_if_unreachable", allow_if_unreachable), ("ungated", ungated)):
            not_one_string(what, tools)
            if isinstance(tools, bool):
                raise TypeError(f"{what} must be a list of tools' names")
        not_one_string("suspend", suspend)
        self._suspend = suspend
        if clashing := [tool for tool in allow_if_unreachable if self.suspends(tool)]:
            raise ValueError(
                f"{clashing[0]} may be held in another process, so it cannot go ahead unchecked."
            )
        self.agent = agent
        self._timeout = checked_timeout(timeout)
        self._allow_if_unreachable = frozenset(allow_if_unreachable)
        self._ungated = frozenset(ungated)
        self._has_missed_tokens = False
        agent.steering.listen()

    def suspends(self, tool: str) -> bool:
        return self._suspend if isinstance(self._suspend, bool) else tool in self._suspend

    def call(self, tool: str, args: Mapping[str, Any], conversation: object = None) -> Call:
        """The options of `@agent.guard` hold for a tool of that name, since the guard will not ask again."""
        guards = self.agent._guards.get(tool, set())
        goes_ahead = tool in self._allow_if_unreachable or (
            bool(guards) and all(each.allow_if_unreachable for each in guards)
        )
        timeouts = [each.timeout for each in guards if each.timeout is not None]
        omit = self.agent._omitted.get(tool, ())
        sent = {name: value for name, value in args.items() if name not in omit}
        call = self.agent._call(tool, sent, min(timeouts, default=self._timeout), goes_ahead)
        call.omitted = {name: value for name, value in args.items() if name in omit}
        call.conversation = _conversation_or(conversation)
        return call

    def ask(self, call: Call) -> Permit:
        return block_on(self.agent._instance.gate.ask(call))

    async def aask(self, call: Call) -> Permit:
        return await wait_on(self.agent._instance.gate.ask(call))

    async def apeek(self, call: Call) -> HeldCall | None:
        return await wait_on(self.agent._instance.gate.peek(call))

    def ask_model(self, model: str | None, conversation: object = None) -> None:
        block_on(self._ask_model(model, conversation))

    async def aask_model(self, model: str | None, conversation: object = None) -> None:
        await wait_on(self._ask_model(model, conversation))

    def _ask_model(self, model: str | None, conversation: object) -> Coroutine[Any, Any, None]:
        # A tool that may go ahead during an outage would never be called, unless the model may too.
        goes_ahead = bool(self._allow_if_unreachable)
        return self.agent._check_model(model, _conversation_or(conversation), goes_ahead)

    @contextlib.contextmanager
    def using(self, permit: Permit, find_turn: TurnFinder) -> Iterator[None]:
        """Around the tool itself. What it checks or reports goes into the call's conversation.

        `find_turn` gives the user's words to any sub-agent that the tool runs.
        """
        delegating = calling(self.agent.name, permit.conversation, find_turn)
        with inside(permit.conversation), permit, lending(self.agent, permit), delegating:
            yield

    @contextlib.contextmanager
    def hearing(self, turn: Turn | None, conversation: object = None, *, is_nested: bool) -> Iterator[None]:
        """Around the question before a model call, whose answer says whether the user's words are wanted."""
        try:
            yield
        finally:
            if turn and (id := _conversation_or(conversation)):
                self.agent._instance.dialogue.hear(id, turn, is_nested)

    def report_reply(self, text: str | None, conversation: object = None, *, is_final: bool) -> None:
        if id := _conversation_or(conversation):
            self.agent._instance.dialogue.reply(id, text, is_final)

    def refuse_ungated(self, tools: Iterable[str]) -> None:
        if names := sorted(set(tools) - self._ungated):
            raise UngatedTool(
                f"Watchbill cannot check calls of {', '.join(names)}, which do not pass through the adapter. "
                f"Take them out, or accept that with ungated={names!r}."
            )

    def steering(self, conversation: object = None) -> list[str]:
        """Asks first if there is any, since a run that is about to be stopped would take it with it."""
        if not self.agent.steering._is_waiting:
            return []
        self.ask_model(None, conversation)
        return self._take_steering()

    async def asteering(self, conversation: object = None) -> list[str]:
        if not self.agent.steering._is_waiting:
            return []
        await self.aask_model(None, conversation)
        return self._take_steering()

    def _take_steering(self) -> list[str]:
        return [STEERING + message for message in self.agent.steering.take()]

    def report_model_call(
        self,
        began: float | None,
        model: str | None,
        conversation: object = None,
        *,
        tokens: Tokens,
        failure: str | None = None,
    ) -> None:
        """`began` is a reading of `time.perf_counter`."""
        if not (tokens or failure or self._has_missed_tokens):
            self._has_missed_tokens = True
            log.warning(
                "Watchbill got no token counts from %s, so no budget counts its calls.", model or "a model"
            )
        self.agent.model_call(
            usable_name(model) if model else None,
            **tokens,
            conversation=_conversation_or(conversation),
            ok=failure is None,
            duration_ms=None if began is None else round((time.perf_counter() - began) * 1000, 3),
            data=None if failure is None else {"error": failure},
        )


def _conversation_or(frameworks_own: object) -> str | None:
    return conversation_id() or (None if frameworks_own is None else usable_name(str(frameworks_own)))
