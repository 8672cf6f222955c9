"""From a change to its delivery, with one subscriber and with a thousand."""

import resource

from bystander import beside
from harness import ADMIN_TOKEN, BUILT, agree, figures, row, scratch, watchbill

CHANGES = 1_000


def against_one() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with scratch() as folder, watchbill(folder) as server:
        command = [BUILT / "watchbill-bench", "subscribers", server.url, ADMIN_TOKEN]
        one = figures(*command, 1, CHANGES)
        with beside(server, "1,000 subscribers get 100 changes a second"):
            many = figures(*command, 1_000, CHANGES)
    agree("how many were delivered", many["delivered"], 1_000 * CHANGES)
    ours, alone = (f"p50 {each['p50_ms']:.1f} ms, p99 {each['p99_ms']:.1f} ms" for each in (many, one))
    row(
        "Delivery to 1,000 subscribers",
        f"{ours}, none lost",
        f"to one: {alone}",
        f"{many['p99_ms'] / one['p99_ms']:.1f}× the p99",
    )
