"""The recorder's HTTP API."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import logging
import os
import ssl
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import IO, Any
from urllib.parse import quote, urlencode, urlsplit

from ._daemon import Daemon
from ._errors import Invalid, StepwindError, Unreachable, from_wire, printable
from ._models import Session
from ._options import LocalPath, encode
from ._server import check_answer, is_loopback, server_headers, server_trust

log = logging.getLogger("stepwind")

Body = bytes | IO[bytes] | None
OutputCallback = Callable[[str, bytes], None]


def route(collection: str, target: str, action: str = "", **query: Any) -> str:
    if not target:
        raise Invalid("the session's name is empty")
    # Dots too, or a name of only dots would be cleaned out of the path.
    path = f"/v1/{collection}/{quote(target, safe='').replace('.', '%2E')}/{action}".rstrip("/")
    query = {name: json.dumps(value) if isinstance(value, bool) else value for name, value in query.items()}
    return f"{path}?{urlencode(query, doseq=True, errors='surrogateescape')}" if query else path


class Client:
    """A recorder: a store's own daemon, started when needed, or with `url` one that `stepwind serve` runs.

    With neither `store` nor `url`, $STEPWIND_SERVER is the `url` if it is set. It is safe to share between threads.
    """

    def __init__(
        self,
        store: LocalPath | None = None,
        *,
        program: LocalPath | None = None,
        url: str | None = None,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        if not url and not store:
            url = os.environ.get("STEPWIND_SERVER")
        if url and "@" in url:
            raise Invalid("a recorder's address takes no user or password: pass `token`, or set STEPWIND_TOKEN")
        self._url, self._tls = urlsplit(url or ""), tls
        if url and (self._url.scheme not in ("http", "https") or not self._url.hostname):
            raise Invalid(f"a recorder's address starts with http:// or https://, and {url!r} does not")
        self._daemon = None if url else Daemon(store, program)
        self._headers = server_headers(token) if url else {}
        if self._url.scheme == "https":
            self._tls = tls or server_trust()
        elif url and not is_loopback(self._url.hostname or ""):
            log.warning("stepwind: %s has no TLS, so the token and all data cross the network in clear", url)

    def sessions(self) -> list[Session]:
        """Lists the sessions, the most recently changed first."""
        return [Session._parse(raw) for raw in self.request("GET", "/v1/sessions")]

    def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, on_output: OutputCallback | None = None
    ) -> Any:
        """Calls any route that answers with JSON. Ctrl-C, or an error in the callback, interrupts the call's work."""
        request_id = uuid.uuid4().hex
        headers = {"Accept": "application/x-ndjson", "Content-Type": "application/json", "Stepwind-Request": request_id}
        payload = None if body is None else encode(body)
        try:
            with contextlib.closing(self._messages(method, path, payload, headers)) as messages:
                for message in messages:
                    if "result" in message or "error" in message:
                        break
                    if "notice" in message:
                        log.warning("stepwind: %s", printable(message["notice"]))
                    elif "output" in message and on_output:
                        on_output(message["output"]["stream"], base64.b64decode(message["output"]["data_base64"]))
        except BaseException as error:
            if not isinstance(error, StepwindError):
                with contextlib.suppress(StepwindError), self._open("POST", route("requests", request_id, "cancel")):
                    pass  # if this fails, the call has just ended
            raise
        if "error" in message:
            raise from_wire(message["error"])
        return message["result"]

    def _messages(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> Generator[Any, None, None]:
        with self._open(method, path, body, headers) as response:
            while (line := _read(response.readline)).endswith(b"\n"):
                yield json.loads(line, parse_int=_integer)
        raise _went_away("the connection closed")

    @contextlib.contextmanager
    def _open(
        self, method: str, path: str, body: Body = None, headers: dict[str, str] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        with contextlib.ExitStack() as cleanup:
            try:
                response = self._send(cleanup, method, path, body, headers)
            except Unreachable:
                raise
            except (OSError, http.client.HTTPException) as error:
                if self._daemon and isinstance(error, ConnectionResetError):
                    raise _went_away(error) from error
                where = self._url.geturl() or "the recorder"
                raise Unreachable(f"{where} could not be reached: {error}") from error
            if not self._daemon:
                check_answer(self._url.geturl(), response)
            if response.status != 200:
                raise _refusal(response)
            try:
                yield response
            except http.client.HTTPException as error:
                raise _went_away(error) from error

    def _send(
        self, cleanup: contextlib.ExitStack, method: str, path: str, body: Body, headers: dict[str, str] | None
    ) -> http.client.HTTPResponse:
        connection = cleanup.enter_context(contextlib.closing(self._connection()))
        connection.blocksize = 256 << 10
        if body is not None and not isinstance(body, bytes):
            body.seek(0)
        with contextlib.suppress(BrokenPipeError):  # it may have refused the request before its end
            connection.request(method, self._url.path.rstrip("/") + path, body, self._headers | (headers or {}))
        return cleanup.enter_context(connection.getresponse())

    def _connection(self) -> http.client.HTTPConnection:
        if self._daemon:
            return self._daemon.connection()
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(self._url.netloc, timeout=None, context=self._tls)
        return http.client.HTTPConnection(self._url.netloc, timeout=None)


def _read(read: Callable[[], bytes]) -> bytes:
    try:
        return read()
    except OSError as error:
        raise _went_away(error) from error


def _went_away(why: object) -> Unreachable:
    failure = Unreachable(f"the recorder went away before it answered ({why}); the history shows what was recorded")
    failure.reason = "disconnected"
    return failure


def _refusal(response: http.client.HTTPResponse) -> StepwindError:
    try:
        return from_wire(json.loads(response.read(1 << 20))["error"])
    except (ValueError, LookupError, TypeError, OSError, http.client.HTTPException):
        return StepwindError(f"the recorder answered {response.status} {response.reason}")


def _integer(digits: str) -> int | float:
    """Keeps a guest's value that is too long for `int` from making its whole step unreadable."""
    return int(digits) if len(digits) <= 4300 else float(digits)
