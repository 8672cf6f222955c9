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
    nodes { id supervisorId policy { name supervisorId } }
    pageInfo { hasNextPage endCursor }
  }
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


async def apply(connection: Connection, wanted: dict[str, Any]) -> str:
    """Applies one supervisor's section of a fleet file, and gives its id."""
    scope = (await connection.graphql("{ me { supervisorId } }"))["me"]["supervisorId"]

    async def tops() -> dict[str, dict[str, Any]]:
        listed = await connection.list_all(route("supervisors"))
        return {each["name"]: each for each in listed if each["parent_id"] is None or each["id"] == scope}

    before = await tops()
    known = before.get(wanted["name"], {})
    # A file removes what it leaves out, and a build must not take an admin's masks away.
    section = {**{key: known.get(key) for key in ("description", "config", "masking")}, **wanted}
    section["agents"] = [await _with_its_past(connection, each, known, before) for each in wanted["agents"]]

    applied = await connection.graphql(_APPLY, source=_as_yaml({"supervisors": [section]}))
    for warning in applied["applyFleet"]["warnings"]:
        log.warning("Watchbill: %s", warning)
    id: str = (known or (await tops())[wanted["name"]])["id"]
    await _unassign_removed(connection, id, wanted)
    return id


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
        log.warning("Watchbill is moving the agent %s out of the supervisor `default`.", agent["name"])
    else:
        raise ValueError(
            f"The agent {agent['name']!r} belongs to another supervisor, whose guards would stop binding it. "
            "Give this one another name, or move that one first."
        )
    return {**kept, **agent}


async def _unassign_removed(connection: Connection, id: str, wanted: dict[str, Any]) -> None:
    kept, prefix = {policy["name"] for policy in wanted["policies"]}, policy_prefix(wanted["name"])
    after, has_more = None, True
    while has_more:
        page = (await connection.graphql(_ASSIGNMENTS, id=id, after=after))["assignments"]
        after, has_more = page["pageInfo"]["endCursor"], page["pageInfo"]["hasNextPage"]
        for assignment in page["nodes"]:
            policy = assignment["policy"] or {}
            is_ours = assignment["supervisorId"] == policy.get("supervisorId") == id
            if is_ours and policy["name"].startswith(prefix) and policy["name"] not in kept:
                log.warning("Watchbill is unassigning %s, which this build does not have.", policy["name"])
                try:
                    await connection.request("DELETE", route("assignments", assignment["id"]))
                except ApiError as error:
                    if error.status != 404:
                        raise
