"""Reports each message once, although a framework shows its whole history at every model call."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from . import _delegation
from ._content import Capture
from ._names import digest
from ._scope import scope_of
from ._turns import Said, Turn

_CONVERSATIONS_REMEMBERED = 10_000
_UNKNOWN = Turn((Said(None),))


@dataclass
class _Heard:
    """A conversation's latest turn. It spares the server repeats, and tells a retry from a new turn."""

    keys: list[str] = field(default_factory=list)
    is_answered: bool = False
    was_capture_off: bool = False
    last_id: str | None = None
    ids: set[str | None] = field(default_factory=set)


class Dialogue:
    def __init__(self, agent: str, report: Callable[..., None], capture: Capture) -> None:
        self._agent, self._report, self._capture = agent, report, capture
        self._heard: OrderedDict[str, _Heard] = OrderedDict()
        self._lock = threading.RLock()

    def user_said(self, conversation: str | None, text: str | None) -> None:
        """For a message that the program reports itself."""
        said = Said(text, uuid.uuid4().hex)
        if scope := scope_of(conversation):
            scope.turn = Turn((said,))
        with self._lock:
            if conversation and (heard := self._heard.get(conversation)):
                heard.is_answered, heard.last_id = True, said.id
            self._send(conversation, said)

    def hear(self, conversation: str, turn: Turn, is_nested: bool) -> None:
        """`is_nested` says that the framework knows this run to be a sub-agent's."""
        delegation, scope = _delegation.current.get(), scope_of(conversation)
        if delegation is None and not is_nested:
            if self._send_unheard(conversation, turn) and scope and turn.is_new:
                scope.turn = None
            return
        find_turn = delegation.find_turn if delegation else None
        if not (find_turn and self._is_own_sub_agent(conversation)):
            real = (scope.turn if scope else None) or (find_turn() if find_turn else None) or _UNKNOWN
            self._send_unheard(conversation, replace(real, is_new=turn.is_new))

    def reply(self, conversation: str, text: str | None, is_final: bool) -> None:
        """An empty `text` is no message, and None is one whose words are not known."""
        # What it answers goes to the agent itself, as a tool's result.
        if self._is_own_sub_agent(conversation):
            return
        with self._lock:
            if is_final and (heard := self._heard.get(conversation)):
                heard.is_answered = True
        if text != "":
            self._report("message", conversation=conversation, role="assistant", text=text)

    def _is_own_sub_agent(self, conversation: str) -> bool:
        delegation = _delegation.current.get()
        return delegation is not None and (self._agent, conversation) in delegation.callers

    def _send_unheard(self, conversation: str, turn: Turn) -> bool:
        keys = [digest(f"{place} {said.text}") for place, said in enumerate(turn.messages, turn.earlier)]
        with self._lock:
            heard, is_off = self._recall(conversation), self._capture.is_off
            is_same_turn = keys[: len(heard.keys)] == heard.keys and not (heard.is_answered and turn.is_new)
            is_now_wanted = heard.was_capture_off and not is_off
            unheard = turn.messages[len(heard.keys) if is_same_turn and not is_now_wanted else 0 :]
            if not unheard:
                return False
            last_id = unheard[-1].id
            # A run that goes back to an earlier message must make that the last one again.
            is_rewound = turn.is_new and last_id in heard.ids and last_id != heard.last_id
            for said in unheard:
                # Without an id, only its place says that another process has not sent it.
                if said.id or turn.is_new:
                    self._send(conversation, Said(said.text) if is_rewound else said)
            heard.keys, heard.is_answered, heard.was_capture_off, heard.last_id = keys, False, is_off, last_id
            heard.ids.add(last_id)
        return True

    def _recall(self, conversation: str) -> _Heard:
        heard = self._heard.setdefault(conversation, _Heard())
        self._heard.move_to_end(conversation)
        if len(self._heard) > _CONVERSATIONS_REMEMBERED:
            self._heard.popitem(last=False)
        return heard

    def _send(self, conversation: str | None, said: Said) -> None:
        # The server takes an event's id once, from whichever process.
        id = digest(f"{conversation} {said.id}") if said.id else None
        self._report("message", id=id, conversation=conversation, role="user", text=said.text)
