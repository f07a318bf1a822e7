"""A session, and everything that can be done to it."""

from __future__ import annotations

import base64
import codecs
import contextlib
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from ._client import Client, log, route
from ._create import claim_retry, create
from ._errors import Invalid, NotFound, StepwindError, printable
from ._files import unpack, uploaded
from ._inquiries import Bisected, BlameLine, Patch, Probed, StepSummary, Touch, exact
from ._models import Diff, Restored, Session, State, Step, Trace
from ._options import (
    CheckOptions,
    CodeOptions,
    LocalPath,
    SandboxOptions,
    StepOptions,
    check_names,
    step_request,
    timeout_ms,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Lang = Literal["python", "sh", "node"]
StepRef = int | str | Step | StepSummary | None
"""A step's number, a negative distance from the head, a checkpoint's name, a step, or None for the head."""

_HISTORY_PAGE = 200
_OUTPUT_PART = 8 << 20


class Sandbox:
    """A recorded sandbox. Calls from several threads queue in order."""

    name: str
    client: Client
    timeout: float
    """The seconds allowed to a step that does not say, or 0 for no limit."""
    attached: bool
    """Whether the session was there before this object."""
    retry_prompt: str | None
    """The text of `stepwind retry --prompt`."""

    def __init__(
        self,
        name: str | None = None,
        *,
        client: Client | None = None,
        timeout: float = 30,
        **options: Unpack[SandboxOptions],
    ) -> None:
        """Starts a session. Under `stepwind retry`, a process's first Sandbox is the retried branch instead."""
        client = client or Client()
        timeout_ms(timeout)
        check_names(options, SandboxOptions)
        if retried := claim_retry():
            self._bind(client, client.request("GET", route("sessions", retried))["name"], timeout, attached=True)
        else:
            self._bind(client, create(client, name, "sandbox", options)["name"], timeout, attached=False)

    @classmethod
    def attach(cls, name: str, *, client: Client | None = None, timeout: float = 30) -> Self:
        """Goes on with an existing session."""
        client = client or Client()
        return cls.__new__(cls)._bind(client, client.request("GET", route("sessions", name))["name"], timeout, True)

    def _bind(self, client: Client, name: str, timeout: float, attached: bool) -> Self:
        self.client, self.name, self.timeout, self.attached = client, name, timeout, attached
        retried = name == os.environ.get("STEPWIND_SESSION")
        self.retry_prompt = self._unsent_prompt = os.environ.get("STEPWIND_PROMPT") or None if retried else None
        return self

    def __repr__(self) -> str:
        return f"<Sandbox {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(NotFound):  # it was deleted meanwhile
            self.stop()

    # Steps. One that fails is returned like any other.

    def run(self, code: str, lang: Lang = "python", **options: Unpack[CodeOptions]) -> Step:
        """Runs code. Each language keeps its variables from step to step."""
        return self._code({"lang": lang, **_text("code", code)}, options)

    def exec(self, command: str | Sequence[str], *, subshell: bool = False, **options: Unpack[CodeOptions]) -> Step:
        """Runs shell source, or a program and its arguments. In a subshell, `cd` and variables last for this step only."""
        source = command if isinstance(command, str) else shlex.join(command)
        return self._code({"lang": "sh", "subshell": subshell, **_text("code", source)}, options)

    def read(self, path: str, *, line: int = 0, lines: int = 0, **options: Unpack[StepOptions]) -> Step:
        """Reads a file, or some lines from one on, as a step whose stdout is the contents."""
        return self._step("read", {"path": path, "line": line, "lines": lines}, options)

    def write(self, path: str, content: str | bytes, **options: Unpack[StepOptions]) -> Step:
        """Creates or replaces a file, and any missing directories."""
        return self._step("write", {"path": path, **_text("content", content)}, options)

    def edit(self, path: str, old: str, new: str, *, all: bool = False, **options: Unpack[StepOptions]) -> Step:
        """Replaces text that occurs exactly once, or with `all` wherever it occurs."""
        return self._step("edit", {"path": path, "old": old, "new": new, "all": all}, options)

    def upload(self, local: LocalPath, path: str | None = None) -> Step:
        """Copies a local file or directory in, by default to the workspace. Raises `StepFailed` if it cannot be written."""
        name = os.path.basename(os.path.abspath(local))
        with uploaded(self.client, local) as upload:
            return Step._parse(self._post("put", {"upload": upload, "path": path or name, "name": name})).check()

    def _code(self, request: dict[str, Any], options: CodeOptions) -> Step:
        check_names(options, CodeOptions)
        timeout = options.get("timeout")
        request["timeout_ms"] = timeout_ms(self.timeout if timeout is None else timeout)
        if options.get("cache"):
            request["cache"] = True
        callbacks = {"stdout": options.get("on_stdout"), "stderr": options.get("on_stderr")}
        decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in callbacks}

        def on_output(stream: str, data: bytes, final: bool = False) -> None:
            if (callback := callbacks.get(stream)) and (text := decoders[stream].decode(data, final)):
                callback(text)

        path = route("sessions", self.name, "exec")
        step = Step._parse(self.client.request("POST", path, request | self._carried(options), on_output))
        for stream in callbacks:
            on_output(stream, b"", final=True)
        return step

    def _step(self, action: str, request: dict[str, Any], options: StepOptions) -> Step:
        check_names(options, StepOptions)
        return Step._parse(self._post(action, request | self._carried(options)))

    def _carried(self, options: Mapping[str, Any]) -> dict[str, Any]:
        prompt, self._unsent_prompt = self._unsent_prompt, None
        return step_request({**options, "prompt": options.get("prompt") or prompt})

    # Going back.

    def checkpoint(self, name: str, step: StepRef = None) -> Step:
        """Names a step, by default the last. Every step can be restored, named or not."""
        return Step._parse(self._post_at(step, "tag", {"name": name}))

    def restore(self, step: int | str | Step | StepSummary, *, files_only: bool = False) -> Restored:
        """Goes back to a step's files, variables and processes. The later steps are kept as another session."""
        raw = self._post_at(step, "restore", {"files_only": files_only})
        return Restored(raw["step"], raw["kept_as"], raw["files_only"], State._parse(raw.get("state")))

    def branch(self, name: str | None = None, *, step: StepRef = None, files_only: bool = False) -> Self:
        """Starts another sandbox from a step, by default the last. This one is not touched."""
        raw = self._post_at(step, "branch", {"name": name or "", "files_only": files_only})
        return type(self).__new__(type(self))._bind(self.client, raw["name"], self.timeout, attached=True)

    # Looking, which needs no machine and records nothing.

    def info(self) -> Session:
        return Session._parse(self.client.request("GET", route("sessions", self.name)))

    def history(self, start: int = 1) -> list[Step]:
        """Returns the steps from `start` to the head."""
        steps: list[Step] = []
        while True:
            paging = {"from": max(start, 1) + len(steps), "limit": _HISTORY_PAGE}
            page = self.client.request("GET", route("sessions", self.name, "log", **paging))["steps"]
            steps += map(Step._parse, page)
            if len(page) < _HISTORY_PAGE:
                return steps

    def steps(self, start: int = 1) -> list[StepSummary]:
        """Lists the steps from `start` to the head, without loading their output."""
        timeline = self.client.request("GET", route("sessions", self.name, "steps", **{"from": max(start, 1)}))
        return [StepSummary._parse(raw) for raw in timeline["steps"]]

    def output(
        self, step: StepRef = None, stream: str = "stdout", *, offset: int = 0, limit: int = _OUTPUT_PART
    ) -> bytes:
        """Returns up to `limit` bytes of what a step printed, at most 8 MiB. A negative offset counts from the end."""
        return exact(self._get_at(step, "output", stream=stream, offset=offset, limit=limit), "text") if limit else b""

    def step(self, step: StepRef = None) -> Step:
        return Step._parse(self._get_at(step, ""))

    def state(self, step: StepRef = None) -> State | None:
        """Returns the harness's state that came with a step, or with the nearest before it."""
        return State._parse(self._get_at(step, "state")["state"])

    def diff(self, other: Sandbox | str | int | Step, *, ignore: Sequence[str] = (), strict: bool = False) -> Diff:
        """Compares this run, a, with b: another sandbox, any ref such as "NAME@3", or one of this run's steps."""
        to = other.name if isinstance(other, Sandbox) else other if isinstance(other, str) else self._ref(other)
        return Diff._parse(self._get_at(None, "diff", to=to, ignore=ignore, strict=strict))

    def read_bytes(self, path: str, *, step: StepRef = None, reveal: bool = False) -> bytes:
        """Returns a file as it was at a step, with the sandbox's secrets masked unless `reveal` is set."""
        file = route("refs", self._ref(step), "file", path=path, reveal=reveal)
        with self.client._open("GET", file) as response:
            return response.read()

    def download(self, path: str, local: LocalPath | None = None, *, step: StepRef = None) -> Path:
        """Copies a file or directory out as it was at a step, by default to the current directory, and returns where."""
        name = PurePosixPath(path).name
        if local is None and name in ("", ".."):
            raise Invalid(f"say where to put {path!r}, as in download({path!r}, 'out')")
        with self.client._open("GET", route("refs", self._ref(step), "export", path=path)) as response:
            return unpack(response, Path(name if local is None else local), name)

    # Finding the cause.

    def blame(self, path: str, *, step: StepRef = None, reveal: bool = False) -> list[BlameLine]:
        """Returns a file's lines as they were at a step, each with the step that wrote it."""
        raw = self._get_at(step, "blame", path=path, reveal=reveal)
        if "notice" in raw:
            log.warning("stepwind: %s", printable(raw["notice"]))
        steps = {summary["step"]: StepSummary._parse(summary) for summary in raw["steps"]}
        return [BlameLine(line["line"], line["text"], steps.get(line["step"]), line) for line in raw["lines"]]

    def file_history(self, path: str, *, step: StepRef = None, reads: bool = False) -> list[Touch]:
        """Lists the steps that changed a file or a directory, across renames, and with `reads` those that read it."""
        raw = self._get_at(step, "history", path=path, reads=reads)
        return [Touch(StepSummary._parse(touch), Trace._parse(touch["trace"])) for touch in raw["steps"]]

    def patch(
        self,
        step: StepRef = None,
        *,
        since: StepRef = 0,
        paths: Sequence[str] = (),
        ignore: Sequence[str] = (),
        strict: bool = False,
        relative: bool = False,
        reveal: bool = False,
    ) -> Patch:
        """Returns how the workspace changed between two steps, by default the first and the last."""
        query = {"from": self._ref(since), "path": paths, "ignore": ignore, "strict": strict, "reveal": reveal}
        return Patch._parse(self._get_at(step, "patch", relative=relative, **query))

    def bisect(
        self, check: str | Sequence[str], *, good: StepRef = None, bad: StepRef = None, **options: Unpack[CheckOptions]
    ) -> Bisected:
        """Finds the first step at which a shell command fails, in forks that are thrown away."""
        return Bisected._parse(self._search("bisect", check, bad, {"good": self._where(good)}, options))

    def probe(
        self,
        check: str | Sequence[str],
        *,
        start: StepRef = None,
        end: StepRef = None,
        all: bool = False,
        jobs: int = 0,
        **options: Unpack[CheckOptions],
    ) -> Probed:
        """Runs a shell command at every step that changed something, or with `all` at every step."""
        request = {"from": self._where(start), "all": all, "jobs": jobs}
        return Probed._parse(self._search("probe", check, end, request, options))

    def _search(
        self, action: str, check: str | Sequence[str], last: StepRef, request: dict[str, Any], options: CheckOptions
    ) -> Any:
        check_names(options, CheckOptions)
        request |= _text("command", check if isinstance(check, str) else shlex.join(check))
        request |= {flag: options.get(flag, False) for flag in ("network", "files_only", "trust")}
        if "timeout" in options:
            request["timeout_ms"] = timeout_ms(options["timeout"])
        with contextlib.ExitStack() as uploads:
            request["puts"] = [
                {"upload": uploads.enter_context(uploaded(self.client, local)), "path": path, "name": Path(local).name}
                for path, local in options.get("put", {}).items()
            ]
            return self._post_at(last, action, request)

    # The rest.

    def set_shown(self, step: StepRef, text: str) -> None:
        """Records what the model was shown of a step, where that was not its raw output."""
        self._post_at(step, "shown", {"text": text})

    def note(self, text: str, step: StepRef = None) -> None:
        self._post_at(step, "note", {"text": text})

    def mark(self, passed: bool, score: float | None = None) -> None:
        """Gives the session its verdict."""
        self._post("mark", {"verdict": "pass" if passed else "fail", "score": score})

    def interrupt(self) -> bool:
        """Acts as Ctrl-C on the running step, whoever started it, and returns whether there was one."""
        return bool(self._post("interrupt", {})["interrupted"])

    def stop(self) -> None:
        """Frees the machine and loses nothing: the next step resumes it."""
        self._post("stop", {})

    def delete(self) -> None:
        """Deletes the session, and the steps that no other holds."""
        self.client.request("DELETE", route("sessions", self.name))

    def _post(self, action: str, request: dict[str, Any]) -> Any:
        return self.client.request("POST", route("sessions", self.name, action), request)

    def _post_at(self, step: StepRef, action: str, request: dict[str, Any]) -> Any:
        return self.client.request("POST", route("refs", self._ref(step), action), request)

    def _get_at(self, step: StepRef, action: str, **query: Any) -> Any:
        return self.client.request("GET", route("refs", self._ref(step), action, **query))

    def _where(self, step: StepRef) -> str:
        return self._ref(step).partition("@")[2]

    def _ref(self, step: StepRef) -> str:
        if not isinstance(step, (Step, StepSummary)):
            return self.name if step is None else f"{self.name}@{step}"
        # A bare ID would stand for whichever session holds the step, and a bare number for whichever step has it now.
        with contextlib.suppress(NotFound):
            if self._get_at(step.number, "summary")["id"] == step.id:
                return self._ref(step.number)
        missing = NotFound(f"that step {step.number} is not in {self.name}: attach to the session that holds it")
        missing.reason = "no_step"
        raise missing


def run_code(
    code: str,
    lang: Lang = "python",
    *,
    client: Client | None = None,
    timeout: float = 30,
    **options: Unpack[SandboxOptions],
) -> Step:
    """Runs code in a new sandbox, and stops it. The recording is kept, as run.1, run.2 and so on."""
    client = client or Client()
    timeout_ms(timeout)
    sandbox = Sandbox.attach(create(client, None, "run", options)["name"], client=client, timeout=timeout)
    try:
        return sandbox.run(code, lang)
    finally:
        with contextlib.suppress(StepwindError):  # the step matters more, and an idle machine stops by itself
            sandbox.stop()


def _text(key: str, content: str | bytes) -> dict[str, str]:
    exact = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        return {key: exact.decode()}
    except UnicodeDecodeError:
        return {f"{key}_base64": base64.b64encode(exact).decode()}
