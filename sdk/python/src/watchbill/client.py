"""An operator's side of the API: runs, and the approvals that they wait for."""

from collections.abc import Mapping
from typing import Any

from . import runs
from ._background import block_on, wait_on
from ._http import Connection, route
from ._names import is_id
from ._values import without_none
from .errors import ApiError
from .runs import Run, RunContext


class Client:
    """Starts and reads runs, with an operator's token. The arguments are as for `Agent`."""

    def __init__(self, *, url: str | None = None, token: str | None = None, retry_for: float = 5.0) -> None:
        self._connection = Connection(url, token, retry_for)

    def start_run(
        self,
        supervisor: str,
        request: str,
        *,
        context: RunContext | None = None,
        user: str | None = None,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Starts a run and returns at once. `supervisor` is an id or a name."""
        return block_on(self._start(supervisor, request, context, user, data, idempotency_key))

    async def astart_run(
        self,
        supervisor: str,
        request: str,
        *,
        context: RunContext | None = None,
        user: str | None = None,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        return await wait_on(self._start(supervisor, request, context, user, data, idempotency_key))

    def get_run(self, id: str) -> Run:
        return block_on(self._get(id))

    async def aget_run(self, id: str) -> Run:
        return await wait_on(self._get(id))

    def approve(
        self,
        approval_id: str,
        *,
        args: Mapping[str, Any] | None = None,
        reshape: bool = False,
        comment: str | None = None,
    ) -> dict[str, Any]:
        """Approves a plan, a dispatch or a held call. The token needs `can_approve`.

        `args` that change a value's type, or add or drop a key, are refused unless `reshape` confirms that.
        """
        return block_on(
            self._decide(approval_id, "approve", args=args, reshape=reshape or None, comment=comment)
        )

    async def aapprove(
        self,
        approval_id: str,
        *,
        args: Mapping[str, Any] | None = None,
        reshape: bool = False,
        comment: str | None = None,
    ) -> dict[str, Any]:
        return await wait_on(
            self._decide(approval_id, "approve", args=args, reshape=reshape or None, comment=comment)
        )

    def reject(self, approval_id: str, *, comment: str | None = None) -> dict[str, Any]:
        return block_on(self._decide(approval_id, "reject", comment=comment))

    async def areject(self, approval_id: str, *, comment: str | None = None) -> dict[str, Any]:
        return await wait_on(self._decide(approval_id, "reject", comment=comment))

    def close(self) -> None:
        """Closes idle connections. It opens new ones if it is used again."""
        block_on(self._connection.close())

    async def aclose(self) -> None:
        await wait_on(self._connection.close())

    async def _start(
        self,
        supervisor: str,
        request: str,
        context: RunContext | None,
        user: str | None,
        data: Mapping[str, Any] | None,
        idempotency_key: str | None,
    ) -> Run:
        return await runs.start(
            self._connection,
            supervisor_id=supervisor if is_id(supervisor) else await self._id_of(supervisor),
            request=request,
            context=context,
            user=user,
            data=data,
            idempotency_key=idempotency_key,
        )

    async def _id_of(self, name: str) -> str:
        supervisors = await self._connection.list_all(route("supervisors"))
        ids: list[str] = [each["id"] for each in supervisors if each["name"] == name]
        if not ids:
            raise ApiError(404, "not_found", f"No supervisor is named {name!r}.")
        if len(ids) > 1:
            raise ValueError(
                f"Several supervisors are named {name!r}. Give one of these ids: {', '.join(ids)}"
            )
        return ids[0]

    async def _get(self, id: str) -> Run:
        return Run(self._connection, await self._connection.request("GET", route("runs", id)))

    async def _decide(self, id: str, verb: str, **body: object) -> dict[str, Any]:
        # Not retried: after a lost answer, the second try would be told that it came too late.
        path = route("approvals", id, verb)
        return dict(await self._connection.request("PUT", path, without_none(body), retry_for=0))
