"""The refund run on langgraph-supervisor, with its model and tools in this process."""

import json
import sqlite3
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.prebuilt import create_react_agent
from langgraph_supervisor import create_supervisor

calls: list[str] = []


class Scripted(BaseChatModel):
    """Makes its calls one after another, and then answers."""

    script: list[tuple[str, dict[str, int]]]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> "Scripted":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        calls.append("model")
        made = {message.name for message in messages if message.type == "tool"}
        due = [
            {"name": name, "args": args, "id": uuid.uuid4().hex}
            for name, args in self.script
            if name not in made
        ]
        message = AIMessage("", tool_calls=due[:1]) if due else AIMessage("Refunded 40.")
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def get_order(order: int) -> str:
    """Gives an order's total."""
    calls.append("tool")
    return '{"total": 40}'


@tool
def refund_order(order: int, amount: int) -> str:
    """Pays money back."""
    calls.append("tool")
    return '{"total": 40}'


def main(database: str, at_once: int, runs: int) -> None:
    worker = Scripted(
        script=[("get_order", {"order": 1234}), ("refund_order", {"order": 1234, "amount": 40})]
    )
    agent = create_react_agent(worker, [get_order, refund_order], name="refund")
    supervisor = create_supervisor([agent], model=Scripted(script=[("transfer_to_refund", {})]))
    graph = supervisor.compile(checkpointer=SqliteSaver(sqlite3.connect(database, check_same_thread=False)))

    def run(_: int) -> tuple[float, str]:
        started, thread = time.perf_counter(), {"configurable": {"thread_id": uuid.uuid4().hex}}
        state = graph.invoke({"messages": [("user", "Refund order 1234")]}, thread, durability="sync")
        return (time.perf_counter() - started) * 1e3, state["messages"][-1].content

    run(0)
    calls.clear()
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        took, answers = zip(*pool.map(run, range(runs)), strict=True)
    rates = {"per_second": runs / (time.perf_counter() - started), "p50_ms": statistics.median(took)}
    print(
        json.dumps(
            {
                **rates,
                "model_calls": calls.count("model"),
                "tool_calls": calls.count("tool"),
                "answers": answers,
            }
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
