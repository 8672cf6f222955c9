"""Finds the user's words among LangChain's messages."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.types import Command

from ._names import digest
from ._turns import Said, Turn

# LangChain's own mark on a human message that the user did not write, such as a summary.
_SOURCE = "lc_source"


def steering_message(text: str) -> HumanMessage:
    return HumanMessage(text, additional_kwargs={_SOURCE: "watchbill"})


def mark_as_the_tools(output: object) -> None:
    """A tool can add human messages to the state, where nothing else would tell them from the user's."""
    for each in output if isinstance(output, list) else [output]:
        if isinstance(each, Command) and isinstance(each.update, dict):
            messages = messages_in(each.update)
            if any(map(_is_users, messages)):
                each.update["messages"] = list(map(_marked, messages))


def _marked(message: BaseMessage) -> BaseMessage:
    if not _is_users(message):
        return message
    return message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, _SOURCE: "tool"}})


def messages_in(state: Any) -> list[BaseMessage]:
    given: Any = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    try:
        return convert_to_messages(given if isinstance(given, list) else [given])
    except (ValueError, NotImplementedError):
        # A state of the program's own may hold anything.
        return []


def turn_in(state: Any) -> Turn | None:
    latest: list[BaseMessage] = []
    count, is_answered = 0, False
    for message in messages_in(state):
        if _is_users(message):
            latest = [message] if is_answered else [*latest, message]
            count, is_answered = count + 1, False
        elif isinstance(message, AIMessage):
            is_answered = True
    return Turn(tuple(map(_said, latest)), count - len(latest), not is_answered) if latest else None


def _is_users(message: BaseMessage) -> bool:
    if not isinstance(message, HumanMessage) or _SOURCE in message.additional_kwargs:
        return False
    # In Anthropic's form, tools' results come in a message of the user's.
    kinds = {block.get("type") if isinstance(block, dict) else "text" for block in message.content}
    return kinds != {"tool_result"}


def _said(message: BaseMessage) -> Said:
    text = str(message.text)
    # An edited message keeps its id.
    return Said(text or None, digest(f"{message.id} {text}") if message.id else None)


def is_inside_a_tool() -> bool:
    """Also for a tool that no middleware sees, if its node has the usual name."""
    try:
        namespace: str = get_config().get("configurable", {}).get("checkpoint_ns", "")
    except RuntimeError:
        return False
    return any(step.startswith("tools:") for step in namespace.split("|")[:-1])
