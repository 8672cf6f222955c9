"""A graph of your own that suspends on a held call. Usage: with_langgraph.py [AMOUNT [CHECKPOINTS]]

Give it a file for its checkpoints, and run it again once the call has been decided. It needs the package
langgraph-checkpoint-sqlite. Its model is scripted, so it needs no API key.
"""

import sys
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from watchbill import Agent
from watchbill.langchain import WatchbillMiddleware, route_tools


def refund(order: int, amount: float) -> str:
    """Pays money back for an order."""
    return f"Refunded {amount:g} for order {order}."


def scripted_model(messages: Any) -> AIMessage:
    if isinstance(messages[-1], ToolMessage):
        return AIMessage(messages[-1].text)
    args = {"order": 1234, "amount": float(sys.argv[1]) if sys.argv[1:] else 20}
    return AIMessage("", tool_calls=[{"name": "refund", "args": args, "id": "call_1"}])


watchbill = WatchbillMiddleware(Agent("billing"), suspend=True)

builder = StateGraph(MessagesState)
builder.add_node("model", watchbill.model_node(RunnableLambda(scripted_model)))
builder.add_node("tools", watchbill.tool_node([refund]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", route_tools)
builder.add_edge("tools", "model")

with SqliteSaver.from_conn_string(sys.argv[2] if sys.argv[2:] else ":memory:") as saver:
    graph = builder.compile(saver)
    thread: RunnableConfig = {"configurable": {"thread_id": "order-1234"}}
    request = MessagesState(messages=[HumanMessage("Refund order 1234")])
    result = graph.invoke(None if graph.get_state(thread).interrupts else request, thread)

if "__interrupt__" in result:
    print(f"Held for approval {result['__interrupt__'][0].value['approval_id']}")
else:
    print(result["messages"][-1].text)
