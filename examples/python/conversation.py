"""Reports a conversation. Set WATCHBILL_URL and WATCHBILL_TOKEN, then: python3 conversation.py

The messages and the result are kept only if the agent's supervisor has `capture: content`.
"""

from dataclasses import dataclass

from watchbill import Agent, Denied

agent = Agent("billing")


@dataclass
class Receipt:
    order: int
    amount: float


@agent.guard
def refund(order: int, amount: float) -> Receipt:
    return Receipt(order, amount)


with agent.conversation(labels={"customer": "ada"}):
    agent.user_message("Yes, refund order 1234.")
    try:
        answer, is_done = f"Refunded {refund(1234, 20).amount:g}.", True
    except Denied as denied:
        answer, is_done = f"I cannot refund it. {denied.reason}", False
    agent.assistant_message(answer)
    agent.set_outcome("SUCCEEDED" if is_done else "FAILED")
    print(answer)
