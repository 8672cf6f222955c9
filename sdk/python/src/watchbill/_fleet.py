"""Makes the server's fleet match a `Supervisor`, and leaves alone what others have set on it."""

import re
from typing import Any

from ._background import log
from ._http import Connection, route
from ._values import encode
from .errors import ApiError

_APPLY = "mutation($source: String!) { applyFleet(source: $source) { warnings } }"
_ASSIGNMENTS = """
query($id: UUID!, $after: String) {
  assignments(supervisorId: $id, first: 200, after: $after) {
    nodes { id supervisorId mode policy { name supervisorId } }
    pageInfo { hasNextPage endCursor }
  }
}"""
_RUN_SETTINGS = """
query($id: UUID!, $after: String) {
  runSetups(supervisorId: $id, first: 200, after: $after) {
    nodes {
      supervisorId
      delegates
      settings {
        plan_approval: planApproval
        limits {
          max_steps: maxSteps max_depth: maxDepth max_tokens: maxTokens max_cost: maxCost
          max_seconds: maxSeconds max_repeats: maxRepeats max_corrections: maxCorrections
        }
        quality {
          monitor agent_threshold: agentThreshold answer_threshold: answerThreshold
          max_retries: maxRetries max_iterations: maxIterations rubric { name description }
        }
      }
    }
    pageInfo { hasNextPage endCursor }
  }
}"""
_BUDGETS = """
query($id: UUID!, $after: String) {
  budgets(supervisorId: $id, first: 200, after: $after) {
    nodes { targetId }
    pageInfo { hasNextPage endCursor }
  }
}"""
_HALTS = """
query($after: String) {
  halts(first: 200, after: $after) { nodes { supervisorId } pageInfo { hasNextPage endCursor } }
}"""
# Where agents land that nobody has placed.
_LANDING_ROOT = "default"
_NOT_PLAIN_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def _as_yaml(file: object) -> str:
    """JSON is YAML, but for a few characters that must be escaped."""
    return _NOT_PLAIN_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", encode(file).decode())


def policy_prefix(supervisor: str) -> str:
    """Policies' names are unique on the server. This also marks those that a build may take away."""
    return f"{supervisor}/"


async def apply(connection: Connection, wanted: dict[str, Any], is_named: bool) -> str:
    """Applies one supervisor's section of a fleet file, and gives its id."""
    scope = (await connection.graphql("{ me { supervisorId } }"))["me"]["supervisorId"]

    async def tops() -> dict[str, dict[str, Any]]:
        listed = await connection.list_all(route("supervisors"))
        return {each["name"]: each for each in listed if each["parent_id"] is None or each["id"] == scope}

    before = await tops()
    known = before.get(wanted["name"], {})
    # A file removes what it leaves out, and a build must not take an admin's masks away.
    section = {**{key: known.get(key) for key in ("description", "config", "masking")}, **wanted}
    if known:
        section["runs"] = await _runs_with_safeguards(connection, known, wanted["runs"], is_named)
    await _refuse_others_tools(connection, known, wanted["tools"])
    section["agents"] = [await _with_its_past(connection, each, known, before) for each in wanted["agents"]]

    applied = await connection.graphql(_APPLY, source=_as_yaml({"supervisors": [section]}))
    for warning in applied["applyFleet"]["warnings"]:
        log.warning("Watchbill: %s", warning)
    id: str = (known or (await tops())[wanted["name"]])["id"]
    await _unassign_removed(connection, id, wanted)
    return id


async def _nodes(connection: Connection, query: str, **variables: object) -> list[dict[str, Any]]:
    """All pages of a query that lists one thing."""
    nodes: list[dict[str, Any]] = []
    after, has_more = None, True
    while has_more:
        [page] = (await connection.graphql(query, after=after, **variables)).values()
        after, has_more = page["pageInfo"]["endCursor"], page["pageInfo"]["hasNextPage"]
        nodes += page["nodes"]
    return nodes


async def _runs_with_safeguards(
    connection: Connection, home: dict[str, Any], runs: dict[str, Any], is_named: bool
) -> dict[str, Any]:
    """`runs`, with the plan approval, limits and quality gate that the server has where it states none."""
    setups = await _nodes(connection, _RUN_SETTINGS, id=home["id"])
    setup = next((each for each in setups if each["supervisorId"] == home["id"]), None)
    if setup is None:
        return runs
    if not is_named and (others := set(setup["delegates"]) - set(runs["delegates"])):
        raise ValueError(
            f"A supervisor with the default name exists, and works with {', '.join(sorted(others))}. "
            f"Give this one a name of its own, or pass name={home['name']!r} to change that one."
        )
    stored = setup["settings"]
    merged = {
        **stored,
        **runs,
        **{key: {**stored[key], **runs.get(key, {})} for key in ("limits", "quality")},
    }
    merged["delegates"] = [each for each in runs["delegates"] if each != merged["quality"]["monitor"]]
    return merged


async def _refuse_others_tools(connection: Connection, home: dict[str, Any], tools: dict[str, Any]) -> None:
    if not tools:
        return
    for known in (await connection.graphql("{ tools { name supervisorId } }"))["tools"]:
        if known["name"] in tools and not (home and known["supervisorId"] == home["id"]):
            raise ValueError(
                f"The server has a tool named {known['name']!r} that is not this supervisor's. "
                "Give this one another name, or use that one by its name alone."
            )


async def _with_its_past(
    connection: Connection, agent: dict[str, Any], home: dict[str, Any], tops: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    try:
        known = await connection.request("GET", route("agents", agent["name"]))
    except ApiError as error:
        if error.status == 404:
            return agent
        raise
    kept = {key: known[key] for key in ("labels", "capabilities")}
    if known["supervisor_id"] == home.get("id"):
        if known["team_id"] is not None:
            found = await connection.graphql(
                "query($id: UUID!) { team(id: $id) { name } }", id=known["team_id"]
            )
            kept |= {"team": found["team"]["name"], "role": known["team_role"]}
    elif known["supervisor_id"] == tops.get(_LANDING_ROOT, {}).get("id"):
        if rules := await _rules_of(connection, tops[_LANDING_ROOT], home):
            raise ValueError(
                f"The agent {agent['name']!r} is under the supervisor `default`, whose {' and '.join(rules)} "
                "would stop binding it. Give this one another name, or move that one first."
            )
        log.warning("Watchbill is moving the agent %s out of the supervisor `default`.", agent["name"])
    else:
        raise ValueError(
            f"The agent {agent['name']!r} belongs to another supervisor, whose guards would stop binding it. "
            "Give this one another name, or move that one first."
        )
    return {**kept, **agent}


async def _rules_of(connection: Connection, root: dict[str, Any], home: dict[str, Any]) -> list[str]:
    """The kinds of rule that an agent would leave behind by moving from `root` to `home`."""
    id = root["id"]
    assignments = await _nodes(connection, _ASSIGNMENTS, id=id)
    found = {
        "policies": any(each["supervisorId"] == id and each["mode"] == "ENFORCE" for each in assignments),
        "budgets": any(each["targetId"] == id for each in await _nodes(connection, _BUDGETS, id=id)),
        "halts": any(each["supervisorId"] == id for each in await _nodes(connection, _HALTS)),
        "masks": bool(_masks(root) - _masks(home)),
    }
    return [kind for kind, is_there in found.items() if is_there]


def _masks(supervisor: dict[str, Any]) -> set[tuple[str, str]]:
    masking = supervisor.get("masking") or {}
    return {(key, each) for key in ("paths", "patterns", "regexes") for each in masking.get(key) or ()}


async def _unassign_removed(connection: Connection, id: str, wanted: dict[str, Any]) -> None:
    kept, prefix = {policy["name"] for policy in wanted["policies"]}, policy_prefix(wanted["name"])
    for assignment in await _nodes(connection, _ASSIGNMENTS, id=id):
        policy = assignment["policy"] or {}
        is_ours = assignment["supervisorId"] == policy.get("supervisorId") == id
        if is_ours and policy["name"].startswith(prefix) and policy["name"] not in kept:
            log.warning("Watchbill is unassigning %s, which this build does not have.", policy["name"])
            try:
                await connection.request("DELETE", route("assignments", assignment["id"]))
            except ApiError as error:
                if error.status != 404:
                    raise
