"""The six policies over runs. Each field means what its key does in a policy document."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

from ._names import not_one_string
from .delegates import Delegate, name_of

AgentRef = str | Delegate
"""An agent, or its name."""
Condition = str | Mapping[str, Any]
"""A CEL expression, or a condition in the form that documents have."""
Pattern = Literal["card_number", "email", "secret"]

_LISTS = ("keywords", "patterns", "look_in", "agents", "order", "fallback", "redact", "redact_regexes")
_OF_AGENTS = ("agents", "order", "fallback")


@dataclass(frozen=True)
class _Part:
    def __post_init__(self) -> None:
        for name in _LISTS:
            not_one_string(f"{type(self).__name__}'s {name}", getattr(self, name, None))

    def _keys(self) -> dict[str, Any]:
        keys = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            if field.name in _OF_AGENTS:
                value = [name_of(agent) for agent in value]
            elif isinstance(value, _Part):
                value = value._keys()
            elif field.name in ("routes", "steps"):
                value = [each._keys() if isinstance(each, _Part) else each for each in value]
            keys["in" if field.name == "look_in" else field.name] = value
        return keys

    def _agents(self) -> set[str]:
        named = {name_of(agent) for key in _OF_AGENTS for agent in getattr(self, key, None) or ()}
        parts = (*getattr(self, "routes", ()), *getattr(self, "steps", ()))
        return named.union(*(part._agents() for part in parts if isinstance(part, _Part)))


@dataclass(frozen=True, kw_only=True)
class Triggers(_Part):
    """When a policy applies. One of these is enough."""

    keywords: Sequence[str] | None = None
    patterns: Sequence[str] | None = None
    condition: Condition | None = None
    description: str | None = None
    """The supervisor's model says whether the text fits it."""
    look_in: Sequence[Literal["request", "context", "answer"]] | None = None


@dataclass(frozen=True)
class RunPolicy(_Part):
    policy_type: ClassVar[str]

    _: KW_ONLY
    triggers: Triggers | None = None
    """By default, it always applies."""
    name: str | None = None
    description: str | None = None
    shadow: bool = False
    """Record what it would do, and change nothing."""

    def _definition(self) -> dict[str, Any]:
        return {
            key: value for key, value in self._keys().items() if key not in ("name", "description", "shadow")
        }


@dataclass(frozen=True, kw_only=True)
class IntentGuard(RunPolicy):
    """`block` turns away the requests that trigger it, and `allow` all others."""

    policy_type = "INTENT_GUARD"

    action: Literal["block", "allow"] = "block"
    reply: str | None = None


@dataclass(frozen=True)
class Route(_Part):
    triggers: Triggers
    agents: Sequence[AgentRef]


@dataclass(frozen=True)
class Routing(RunPolicy):
    """Only the agents of the routes that match may be given work."""

    policy_type = "ROUTING"

    routes: Sequence[Route]
    fallback: Sequence[AgentRef] | None = None
    reply: str | None = None


@dataclass(frozen=True)
class Sequencing(RunPolicy):
    """Each agent may start only once all before it have succeeded."""

    policy_type = "SEQUENCING"

    order: Sequence[AgentRef]


@dataclass(frozen=True)
class Step(_Part):
    name: str
    agents: Sequence[AgentRef]
    instructions: str | None = None


@dataclass(frozen=True)
class Playbook(RunPolicy):
    """The steps must be done, in order, before there is an answer."""

    policy_type = "PLAYBOOK"

    steps: Sequence[Step]


@dataclass(frozen=True)
class AgentApproval(RunPolicy):
    """A person approves each dispatch of these agents, unless `approve_when` is true."""

    policy_type = "AGENT_APPROVAL"

    agents: Sequence[AgentRef]
    _: KW_ONLY
    approve_when: Condition | None = None
    reason: str | None = None
    deadline: str | None = None
    """Such as `30m` or `7d`."""
    role: Literal["OPERATOR", "ADMIN"] | None = None
    group: str | None = None
    quorum: int | None = None
    allow_self: bool | None = None


@dataclass(frozen=True, kw_only=True)
class OutputFormatter(RunPolicy):
    """Does one thing to the answer: blocks it, fits it to a schema, redacts it, or fills a template."""

    policy_type = "OUTPUT_FORMATTER"

    block: str | None = None
    """The reply to give instead."""
    schema: Mapping[str, Any] | None = None
    redact: Sequence[Pattern] | None = None
    redact_regexes: Sequence[str] | None = None
    template: str | None = None

    def _definition(self) -> dict[str, Any]:
        keys = super()._definition()
        given = {"patterns": "redact", "regexes": "redact_regexes"}
        redact = {key: keys.pop(field) for key, field in given.items() if field in keys}
        return {**keys, "redact": redact} if redact else keys
