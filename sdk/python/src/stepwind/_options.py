"""The keyword arguments that several calls share, and their form on the wire."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from ._errors import Invalid

LocalPath = str | os.PathLike[str]


class CheckOptions(TypedDict, total=False):
    """How `bisect` and `probe` run their check."""

    put: Mapping[str, LocalPath]
    """Local files or directories to copy into each fork, by their paths there."""
    timeout: float
    """Seconds: 300 by default, or 0 for no limit."""
    network: bool
    files_only: bool
    trust: bool


class SandboxOptions(TypedDict, total=False):
    """What a new sandbox is made of, as for `stepwind new`."""

    workspace: LocalPath
    """A local directory to copy into the working directory."""
    image: str
    backend: str
    cpus: int
    memory: int | str
    """Bytes, or a size such as "2G"."""
    disk: int | str
    processes: int
    max_output: int | str
    allow_hosts: list[str]
    """What the sandbox may reach. With none it has no network."""
    shared: Mapping[str, str]
    """Directories whose files outlive the sandbox, each with its space: "NAME", "NAME:ro" or "NAME:private"."""
    workdir: str
    user: str
    env: Mapping[str, str]
    secrets: Sequence[str] | Mapping[str, str]
    """Variables to keep out of the recording: names in this process's environment, or names with values."""
    task: str
    labels: Mapping[str, str]
    paused: bool
    """Holds the first call at a breakpoint."""


class AgentInfo(TypedDict, total=False):
    """The model's side of a step."""

    prompt: str
    reasoning: str
    model: str
    input_tokens: int
    output_tokens: int
    cost_usd: float


class StepOptions(AgentInfo, total=False):
    """What any step can carry."""

    key: str
    """An idempotency key: sent again, it returns the step that it made and runs nothing."""
    state: Any
    """The harness's own state, as anything that JSON can hold. Restore and branch hand it back."""


class CodeOptions(StepOptions, total=False):
    """What a step that runs code can carry."""

    timeout: float
    """Seconds, or 0 for no limit."""
    cache: bool
    """Reuse a stored step that ran this code after the same step, and succeeded."""
    on_stdout: Callable[[str], object]
    on_stderr: Callable[[str], object]


def check_names(options: Mapping[str, object], allowed: type) -> None:
    for name in options:
        if name not in allowed.__annotations__:
            raise TypeError(f"there is no option {name!r}: choose from {', '.join(allowed.__annotations__)}")


def session_request(options: SandboxOptions) -> dict[str, Any]:
    check_names(options, SandboxOptions)
    request: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in ("memory", "disk", "max_output"):
        if name in request:
            request[f"{name}_bytes"] = _bytes(request.pop(name))
    request["env"] = [f"{name}={value}" for name, value in request.get("env", {}).items()]
    request["labels"] = dict(request.get("labels", {}))
    request["secrets"] = _secrets(request.get("secrets", {}))
    if "shared" in request:
        spaces = {path: space.partition(":") for path, space in request["shared"].items()}
        request["shared"] = [{"path": path, "space": name, "mode": mode} for path, (name, _, mode) in spaces.items()]
    return request


def _secrets(secrets: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(secrets, Mapping):
        return dict(secrets)
    if isinstance(secrets, str) or not all(name.isidentifier() for name in secrets):
        raise Invalid('secrets are a list of names, such as ["API_KEY"], or a mapping of names to values')
    for name in secrets:
        if not os.environ.get(name):
            raise Invalid(f"the secret {name} is not set in the environment: export it first")
    return {name: os.environ[name] for name in secrets}


def step_request(options: Mapping[str, Any]) -> dict[str, Any]:
    agent = {name: options[name] for name in AgentInfo.__annotations__ if options.get(name) is not None}
    request: dict[str, Any] = {"agent": agent}
    if options.get("key"):
        request["idempotency_key"] = options["key"]
    if options.get("state") is not None:
        request["state"] = options["state"]
    return request


def timeout_ms(seconds: float) -> int:
    if seconds < 0 or math.isnan(seconds):
        raise Invalid(f"a timeout is a number of seconds, or 0 for no limit, not {seconds}")
    return -1 if seconds == 0 or seconds > 1e9 else math.ceil(seconds * 1000)


def encode(request: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(request, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise Invalid(f"a step's options and state must be what JSON can hold: {error}") from error


def _bytes(size: int | str) -> int:
    if isinstance(size, int):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])(?:I?B)?", size.strip().upper())
    if not match:
        raise Invalid(f'a size is a number of bytes, or text such as "512M" or "2G", not {size!r}')
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2]))
