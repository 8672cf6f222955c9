"""An agent that reports model calls of 0.25 each, and makes none: python3 chat.py CUSTOMER TURNS"""

import argparse

from watchbill import Agent, Stopped

parser = argparse.ArgumentParser(description="Holds one conversation, for as long as its budgets last.")
parser.add_argument("customer")
parser.add_argument("turns", type=int)
arguments = parser.parse_args()

agent = Agent("support")

with agent.conversation(labels={"customer": arguments.customer}):
    for turn in range(arguments.turns):
        try:
            agent.check_model("example-model")
        except Stopped as stopped:
            print(f"Stopped after {turn} turns:", stopped.reason)
            break
        agent.model_call("example-model", input_tokens=2000, output_tokens=500, cost=0.25)
    else:
        print(f"Finished {arguments.turns} turns.")
