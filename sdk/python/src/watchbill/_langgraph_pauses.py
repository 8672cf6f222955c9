"""Keeps a paused tool call in the graph's checkpointer, so that any process can carry it on."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
)
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    empty_checkpoint,
)
from langgraph.prebuilt.tool_node import ToolCallRequest

from ._gate import Call
from ._names import digest
from ._pause import Pause

_CHANNEL = "pause"


class PauseStore:
    """For one call. An interrupted step's writes are dropped, so it uses a namespace of its own in the thread."""

    def __init__(self, request: ToolCallRequest) -> None:
        self._settings = request.runtime.config.get("configurable", {})
        place, saver = request.runtime.execution_info, self._settings.get(CONFIG_KEY_CHECKPOINTER)
        self._saver: BaseCheckpointSaver[Any] | None = None
        self._version: Any = None
        if place and place.thread_id is not None and isinstance(saver, BaseCheckpointSaver):
            self._saver = saver
            namespace = f"{place.checkpoint_ns}|watchbill:{digest(str(request.tool_call['id']))}"
            self._config: RunnableConfig = {
                "configurable": {"thread_id": str(place.thread_id), "checkpoint_ns": namespace}
            }

    @property
    def is_available(self) -> bool:
        return self._saver is not None

    def has_run_a_graph(self) -> bool:
        """Ask only as the step ends, since asking uses up the number of its next subgraph."""
        return bool(self._settings[CONFIG_KEY_SCRATCHPAD].subgraph_counter())

    def read(self, call: Call) -> Pause | None:
        if self._saver is None or not self._settings.get(CONFIG_KEY_RESUMING):
            return None
        return self._unpack(self._saver.get_tuple(self._config), call)

    async def aread(self, call: Call) -> Pause | None:
        if self._saver is None or not self._settings.get(CONFIG_KEY_RESUMING):
            return None
        return self._unpack(await self._saver.aget_tuple(self._config), call)

    def write(self, pause: Pause | None) -> None:
        """None clears the pause that was read, so that a retry of a failed call is checked like any other."""
        if self._saver is not None and (pause or self._version):
            self._saver.put(self._config, *self._pack(self._saver, pause))

    async def awrite(self, pause: Pause | None) -> None:
        if self._saver is not None and (pause or self._version):
            await self._saver.aput(self._config, *self._pack(self._saver, pause))

    def _unpack(self, saved: CheckpointTuple | None, call: Call) -> Pause | None:
        if saved is None:
            return None
        self._version = saved.checkpoint["channel_versions"][_CHANNEL]
        return Pause.load(saved.checkpoint["channel_values"][_CHANNEL], call.fingerprint)

    def _pack(
        self, saver: BaseCheckpointSaver[Any], pause: Pause | None
    ) -> tuple[Checkpoint, CheckpointMetadata, ChannelVersions]:
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"] = {_CHANNEL: pause.dump() if pause else ""}
        checkpoint["channel_versions"] = {_CHANNEL: saver.get_next_version(self._version, None)}
        return checkpoint, {"source": "update", "step": 0, "parents": {}}, checkpoint["channel_versions"]
