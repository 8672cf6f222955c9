"""An agent that is stuck in a loop, and makes the same search up to 20 times: python3 search.py"""

from watchbill import Agent, Denied

agent = Agent("researcher")


@agent.guard
def search(query: str) -> list[str]:
    return []


with agent.conversation():
    for searches in range(20):
        try:
            search("blue teapot")
        except Denied as denied:
            print(f"Stopped after {searches} searches:", denied.reason)
            break
    else:
        print("Searched 20 times, and found nothing.")
