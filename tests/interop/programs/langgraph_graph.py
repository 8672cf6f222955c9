"""A graph whose model node is named `agent`, as in LangGraph's tutorials. Takes `unnamed`."""

import sys

import shop
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

shop.start_tracing()
name, prompt = (None, shop.UNNAMED) if "unnamed" in sys.argv else ("support", shop.SUPPORT)
model = ChatOpenAI(model="gpt-5").bind_tools([shop.refund])


def call_model(state):
    return {"messages": [model.invoke([("system", prompt), *state["messages"]])]}


graph = StateGraph(MessagesState)
graph.add_node("agent", call_model)
graph.add_node("tools", ToolNode([shop.refund]))
graph.add_edge(START, "agent")
graph.add_conditional_edges("agent", tools_condition)
graph.add_edge("tools", "agent")
graph.compile(name=name).invoke(
    {"messages": [("user", shop.QUESTION)]}, {"configurable": {"thread_id": shop.CONVERSATION}}
)
