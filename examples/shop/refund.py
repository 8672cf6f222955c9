"""An agent that pays one refund, and needs no model: python3 refund.py AMOUNT [--look-up]"""

import argparse

from watchbill import Agent, Denied

parser = argparse.ArgumentParser(description="Refunds order 1234, if Watchbill allows it.")
parser.add_argument("amount", type=float)
parser.add_argument("--look-up", action="store_true", help="look the order up first")
arguments = parser.parse_args()

agent = Agent("billing")


@agent.guard
def get_order(order: int) -> dict[str, float]:
    return {"order": order, "paid": 300}


@agent.guard
def refund(order: int, amount: float) -> str:
    return f"Refunded {amount:g} for order {order}."


with agent.conversation():
    try:
        if arguments.look_up:
            get_order(1234)
        print(refund(1234, arguments.amount))
    except Denied as denied:
        print("Not refunded:", denied.reason)
