"""The same rules and requests, in each engine's language."""

import random
from typing import Any

AGENTS = 1_000
TOOLS = 50
MAX_AMOUNT = 250
SCORE_THRESHOLD = 89

Json = dict[str, Any]


def agent_name(number: int) -> str:
    return f"bench-agent-{number:05}"


def requests(count: int) -> list[Json]:
    """About 5% are denied: half of the amounts are large enough, and a tenth of the scores."""
    draw = random.Random(count).randrange
    return [
        {
            "agent": agent_name(draw(AGENTS)),
            "tool": {"name": f"tool_{draw(TOOLS)}", "args": {"amount": draw(MAX_AMOUNT), "score": draw(100)}},
        }
        for _ in range(count)
    ]


def rules(count: int) -> list[tuple[int, str, int]]:
    """Each rule's number, its tool, and the least amount that it denies."""
    return [(number, f"tool_{number % TOOLS}", 100 + number) for number in range(count)]


def guard(number: int, condition: object) -> Json:
    definition = {"condition": condition, "actions": [{"type": "deny"}]}
    return {"name": f"rule-{number}", "policy_type": "GUARD", "definition": definition}


def window(within: str, above: int = 10**12) -> Json:
    total = {"type": "window", "aggregate": "sum", "field": "tool.args.amount", "within": within}
    return {**total, "where": "event.kind == 'tool_call'", "operator": ">", "value": above}


def as_trees(count: int) -> list[Json]:
    def tree(*tests: tuple[str, str, object]) -> Json:
        keys = ("type", "field", "operator", "value")
        parts = [dict(zip(keys, ("field_comparison", *test), strict=True)) for test in tests]
        return {"type": "composite", "operator": "AND", "conditions": parts}

    score = ("tool.args.score", ">", SCORE_THRESHOLD)
    return [
        guard(number, tree(("tool.name", "==", tool), ("tool.args.amount", ">=", amount), score))
        for number, tool, amount in rules(count)
    ]


def as_cel(count: int) -> list[Json]:
    score = f"tool.args.score > {SCORE_THRESHOLD}"
    return [
        guard(number, f"tool.name == '{tool}' && tool.args.amount >= {amount} && {score}")
        for number, tool, amount in rules(count)
    ]


def as_rego(count: int) -> str:
    score = f"input.tool.args.score > {SCORE_THRESHOLD}"
    return "package gate\n" + "".join(
        f'deny contains {number} if {{ input.tool.name == "{tool}"; input.tool.args.amount >= {amount}; {score} }}\n'
        for number, tool, amount in rules(count)
    )


def as_cedar(count: int) -> str:
    forbidden = "".join(
        f'forbid(principal, action == Action::"{tool}", resource) '
        f"when {{ context.amount >= {amount} && context.score > {SCORE_THRESHOLD} }};\n"
        for _, tool, amount in rules(count)
    )
    return forbidden + "permit(principal, action, resource);"


def as_controls(count: int) -> list[Json]:
    """A regular expression cannot compare numbers, so each lists those that it denies."""

    def control(tool: str, amount: int) -> Json:
        amounts, scores = range(amount, MAX_AMOUNT), range(SCORE_THRESHOLD + 1, 100)
        pattern = f"^({'|'.join(map(str, amounts))}) ({'|'.join(map(str, scores))})$"
        return {
            "execution": "server",
            "scope": {"step_types": ["tool"], "step_names": [tool], "stages": ["pre"]},
            "condition": {
                "selector": {"path": "input.call"},
                "evaluator": {"name": "regex", "config": {"pattern": pattern}},
            },
            "action": {"decision": "deny"},
        }

    return [
        {"name": f"rule-{number}", "data": control(tool, amount)} for number, tool, amount in rules(count)
    ]


def as_step(request: Json) -> Json:
    tool = request["tool"]
    step = {
        "type": "tool",
        "name": tool["name"],
        "input": {"call": "{amount} {score}".format(**tool["args"])},
    }
    return {"agent_name": request["agent"], "stage": "pre", "step": step}


def fleet(policies: list[Json], agents: int = AGENTS) -> Json:
    """Teams of 100, ten to a supervisor, under a root that holds the policies."""

    def supervisor(first: int) -> Json:
        numbers = range(first, min(first + 1_000, agents))
        return {
            "name": f"from-{first}",
            "teams": [{"name": f"team-{number // 100}"} for number in numbers[::100]],
            "agents": [{"name": agent_name(number), "team": f"team-{number // 100}"} for number in numbers],
        }

    return {
        "name": "bench",
        "policies": policies,
        "assignments": [{"policy": policy["name"]} for policy in policies],
        "supervisors": [supervisor(first) for first in range(0, agents, 1_000)],
    }
