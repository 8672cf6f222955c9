"""Builds a supervisor of two functions. It needs an admin's token. The sequential pattern needs no model."""

from watchbill import IntentGuard, OutputFormatter, Supervisor, Triggers


def look_up(task: str) -> str:
    """Looks an order up."""
    return "Order 1234 cost 20."


async def pay_back(task: str) -> str:
    """Refunds an order."""
    return "Refunded 20 to card 4111 1111 1111 1111."


with Supervisor(
    name="refund-desk",
    pattern="SEQUENTIAL",
    agents=[look_up, pay_back],
    policies=[
        IntentGuard(triggers=Triggers(keywords=["sue"]), reply="I cannot give legal advice."),
        OutputFormatter(redact=["card_number"]),
    ],
) as desk:
    for request in ("Refund order 1234", "Can I sue you?"):
        run = desk.run(request)
        print(f"{run.status}: {run.answer or run.message}")
