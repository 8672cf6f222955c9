"""Plain LangChain chains, with no agent. Takes `text` to use a tool whose input is one string."""

import sys

import shop
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import Tool, tool
from langchain_openai import ChatOpenAI

shop.start_tracing()
takes_text = "text" in sys.argv
action = Tool("lookup", shop.lookup, "Finds an order.") if takes_text else tool(shop.refund)
model = ChatOpenAI(model="gpt-5")
prompt = ChatPromptTemplate([("system", shop.UNNAMED), ("user", "{question}")])


def act(message):
    return [action.invoke(call["args"]["__arg1"] if takes_text else call) for call in message.tool_calls]


# Some instrumentations take any step with "agent" in its name for an agent.
def format_for_agent(results):
    return {"question": f"Sum up: {results}"}


results = ({"question": RunnablePassthrough()} | prompt | model.bind_tools([action]) | act).invoke(
    shop.QUESTION
)
(format_for_agent | prompt | model | StrOutputParser()).invoke(results)
