"""Guards a function. Set WATCHBILL_URL and WATCHBILL_TOKEN, then: python3 guard.py [AMOUNT]"""

import sys

from watchbill import Agent, Denied

agent = Agent("billing")


@agent.guard
def refund(order: int, amount: float) -> str:
    return f"Refunded {amount:g} for order {order}."


with agent.conversation("order-1234"):
    try:
        print(refund(1234, float(sys.argv[1]) if sys.argv[1:] else 20))
    except Denied as denied:
        print(denied)
