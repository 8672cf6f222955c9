"""Requests to the server, with retries. Everything here runs on the I/O loop."""

import asyncio
import logging
import os
import random
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import httpx

from . import _background
from ._values import encode
from .errors import ApiError, Unreachable, describe

DEFAULT_URL = "http://127.0.0.1:7420"
# Under the half minute after which some proxies give up on a request.
LONG_POLL = 25.0
_LEAST_TIMEOUT = 2.0
_AWAY = (502, 503, 504)
_GRAPHQL_STATUS = {"unauthenticated": 401, "forbidden": 403, "not_found": 404, "conflict": 409}

# httpx logs each request at INFO, and heartbeats would fill the application's log.
logging.getLogger("httpx").addFilter(lambda record: record.threadName != _background.IO_THREAD)


def route(*segments: str) -> str:
    if any(segment in ("", ".", "..") for segment in segments):
        raise ValueError(f"An id or a name is empty or only dots: {segments!r}")
    return "/api/v1/" + "/".join(quote(segment, safe="") for segment in segments)


def pauses(longest: float = 2.0) -> Iterator[float]:
    pause = 0.05
    while True:
        yield pause * random.uniform(0.7, 1.0)
        pause = min(pause * 2, longest)


def is_passing(error: Exception) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status in (408, 429, 500))


class Connection:
    def __init__(self, url: str | None, token: str | None, retry_for: float) -> None:
        self.url = (url or os.environ.get("WATCHBILL_URL") or DEFAULT_URL).strip().rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise ValueError(f"The server's URL is not valid: {error}") from None
        if address.userinfo or address.query or address.fragment:
            raise ValueError("The server's URL must have no user, query or fragment.")
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError(f"The server's URL must start with http:// or https://, not {self.url!r}")
        self.token = (token or os.environ.get("WATCHBILL_TOKEN") or "").strip()
        if not self.token:
            raise ValueError("There is no token: set WATCHBILL_TOKEN, or pass token=.")
        if not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("The token holds characters that no token has.")
        if not retry_for >= 0:
            raise ValueError("retry_for must be a number of seconds, from 0")
        self.retry_for = retry_for
        self.timeout = max(retry_for, _LEAST_TIMEOUT)
        self._is_local = address.host in ("localhost", "127.0.0.1", "::1")
        self._client: httpx.AsyncClient | None = None
        self._pid = os.getpid()

    def _pool(self) -> httpx.AsyncClient:
        if self._pid != os.getpid():
            _background.keep_from_parent(self._client)
            self._client, self._pid = None, os.getpid()
        if self._client is None:
            self._client = httpx.AsyncClient(
                headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
                # Each held call keeps a connection, and must not make the next check queue.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                trust_env=not self._is_local,
            )
        return self._client

    async def close(self) -> None:
        if self._client is not None and self._pid == os.getpid():
            client, self._client = self._client, None
            await client.aclose()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str | float] | None = None,
        wait: float = 0,
        retry_for: float | None = None,
    ) -> Any:
        """Sends a request that is safe to repeat. `wait` is how long the server may hold it open."""
        content = body if body is None or isinstance(body, bytes) else encode(body)
        patience = self.retry_for if retry_for is None else retry_for
        deadline, may_have_arrived, backoff = None, False, pauses()
        while True:
            began, asked_pause = _background.running_time(), 0.0
            try:
                response = await self._send(method, path, content, query, wait)
                asked_pause = _retry_after(response)
                return self._read(response)
            except (ApiError, Unreachable) as error:
                now = _background.running_time()
                # The time that a long poll spent waiting is not time that the server was away.
                deadline = deadline or min(now, began + wait) + patience
                if isinstance(error, Unreachable):
                    may_have_arrived = error.may_have_arrived = may_have_arrived or error.may_have_arrived
                if not is_passing(error) or now >= deadline:
                    raise
                await asyncio.sleep(min(max(next(backoff), asked_pause), deadline - now))

    async def _send(
        self,
        method: str,
        path: str,
        content: bytes | None,
        query: Mapping[str, str | float] | None,
        wait: float,
    ) -> httpx.Response:
        timeout = httpx.Timeout(self.timeout, read=self.timeout + wait)
        try:
            return await self._pool().request(
                method, self.url + path, content=content, params=query, timeout=timeout
            )
        except (httpx.HTTPError, OSError) as cause:
            error = Unreachable(f"No answer from {self.url} ({describe(cause)})")
            error.may_have_arrived = not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
            raise error from cause

    def _read(self, response: httpx.Response) -> Any:
        status = response.status_code
        if status in _AWAY:
            raise Unreachable(f"{self.url} is unavailable (HTTP {status})")
        if status == 204:
            return None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if isinstance(answer, dict) and response.is_success:
            return answer
        if isinstance(answer, dict) and "error" in answer and "message" in answer:
            raise ApiError(status, str(answer["error"]), str(answer["message"]), answer.get("details"))
        raise self.strange_answer(status)

    def strange_answer(self, status: int = 200) -> ApiError:
        return ApiError(status, "bad_answer", f"{self.url} answered HTTP {status}, and not as Watchbill does")

    async def graphql(self, document: str, **variables: object) -> Any:
        answer = await self.request("POST", "/graphql", {"query": document, "variables": variables}, wait=30)
        for error in answer.get("errors") or ():
            details = dict(error.get("extensions") or {})
            code = str(details.pop("code", "validation_error")).lower()
            raise ApiError(_GRAPHQL_STATUS.get(code, 400), code, error["message"], details)
        return answer["data"]

    async def list_all(self, path: str) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        query: dict[str, str | float] = {}
        while True:
            page = await self.request("GET", path, query=query)
            items += page["items"]
            if not page["next"]:
                return items
            query["after"] = page["next"]


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0.0
