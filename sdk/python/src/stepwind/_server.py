"""What it takes to reach a recorder that `stepwind serve` runs."""

from __future__ import annotations

import http.client
import ipaddress
import os
import ssl
from pathlib import Path

from ._errors import Invalid, StepwindError

_PROTOCOL_HEADER, _PROTOCOL = "Stepwind-Protocol", "1"


def server_headers(token: str | None) -> dict[str, str]:
    if not token and (file := os.environ.get("STEPWIND_TOKEN_FILE")):
        try:
            token = Path(file).read_text(errors="replace")
        except OSError as error:
            raise Invalid(f"read the token in STEPWIND_TOKEN_FILE: {error}") from error
    token = (token or os.environ.get("STEPWIND_TOKEN", "")).strip()
    if not all(" " < character <= "~" for character in token):
        raise Invalid("the token must be one word of ASCII")
    return {"Authorization": f"Bearer {token}", _PROTOCOL_HEADER: _PROTOCOL}


def server_trust() -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=os.environ.get("STEPWIND_CA") or None)
    except OSError as error:
        raise Invalid(f"read the certificates in STEPWIND_CA: {error}") from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_answer(url: str, response: http.client.HTTPResponse) -> None:
    protocol = response.getheader(_PROTOCOL_HEADER)
    if not protocol:
        raise StepwindError(f"{url} answered with status {response.status}, and not as `stepwind serve` does")
    if protocol != _PROTOCOL:
        raise StepwindError(f"{url} speaks protocol {protocol!r:.20} and this SDK {_PROTOCOL!r}: upgrade the older one")
    if response.status == http.HTTPStatus.UNAUTHORIZED:
        raise StepwindError(f"{url} refused the token: pass `token`, or set STEPWIND_TOKEN or STEPWIND_TOKEN_FILE")
