"""What a framework's saved state keeps about an allowed call that has paused, as for a sub-agent's held call."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Pause:
    """The gate forgets an allow after a minute, so this is what lets the call carry on without a new check."""

    call: str
    """The fingerprint of the call, as the model made it."""
    check_id: str
    approval_id: str | None
    conversation: str | None
    edit: dict[str, Any] | None
    seconds_run: float
    ticket: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The server accepts it once, so a copy of the state cannot carry on a second time."""

    def dump(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def load(text: str | None, fingerprint: str) -> "Pause | None":
        """None if there is none, or if the call has been changed since and so needs a check of its own."""
        pause = Pause(**json.loads(text)) if text else None
        return pause if pause and pause.call == fingerprint else None
