"""Steps, sessions and comparisons. Each keeps the whole of its JSON as `raw`."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from ._errors import StepFailed
from ._options import AgentInfo, LocalPath

JSON = dict[str, Any]


@dataclass(frozen=True)
class Image:
    """A figure that a step drew."""

    png: bytes = field(repr=False)
    width: int
    height: int

    def save(self, path: LocalPath) -> None:
        Path(path).write_bytes(self.png)

    def _repr_png_(self) -> bytes:
        return self.png


@dataclass(frozen=True)
class Table:
    """The first rows and columns of a data frame, as text."""

    columns: list[str]
    index_columns: int
    """How many of the first columns label the rows."""
    rows: list[list[str]]
    total_rows: int
    total_columns: int


@dataclass(frozen=True)
class FileChange:
    path: str
    type: str
    size: int | None
    old_size: int | None
    old_path: str | None
    pid: int | None = field(default=None, compare=False, repr=False)
    """The process that made the change, if that is known."""
    program: str | None = field(default=None, compare=False, repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> FileChange:
        size = raw.get("new_size", raw.get("size"))
        writer = raw.get("pid"), raw.get("program")
        return cls(raw["path"], raw.get("type", "file"), size, raw.get("old_size"), raw.get("from"), *writer)


@dataclass(frozen=True)
class Command:
    """A process that started during a step."""

    pid: int
    ppid: int
    argv: list[str]
    exit_code: int | None
    """None if a signal ended it, or it outlived the step."""
    signal: int | None
    raw: JSON = field(repr=False)


@dataclass(frozen=True)
class Finding:
    """Where a credential is. The kind is "secret" for one of the sandbox's own, which has a name."""

    kind: str
    place: str
    """Either "file" or another part of the step, such as "command" or "stdout" for its output."""
    name: str | None
    path: str | None
    line: int | None


@dataclass(frozen=True)
class Trace:
    """What a step did to files. If `capped`, each list has only its first 1000 entries."""

    files_created: list[FileChange]
    files_modified: list[FileChange]
    files_deleted: list[FileChange]
    files_renamed: list[FileChange]
    files_read: list[FileChange]
    bytes_written: int
    capped: bool
    raw: JSON = field(repr=False)

    @property
    def commands(self) -> list[Command]:
        """The processes that the step started, in order."""
        listed = self.raw.get("commands", [])
        return [Command(c["pid"], c["ppid"], c["argv"], c["exit_code"], c.get("signal"), c) for c in listed]

    @classmethod
    def _parse(cls, raw: JSON) -> Trace:
        lists = {
            f"files_{how}": [FileChange._parse(file) for file in raw[f"files_{how}"]]
            for how in ("created", "modified", "deleted", "renamed", "read")
        }
        return cls(**lists, bytes_written=raw["bytes_written"], capped="totals" in raw, raw=raw)


@dataclass(frozen=True)
class Step:
    """One recorded action. Its text comes from the sandbox, and is as untrusted as the code that ran there."""

    number: int
    command: str
    exit_code: int | None
    """None if it is unknown."""
    stdout: str
    stderr: str
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Step:
        return cls(raw["step"], raw["command"], raw["exit_code"], raw["stdout"], raw["stderr"], raw)

    def __hash__(self) -> int:
        return hash(self.id)

    def check(self) -> Step:
        """Returns the step if it succeeded, and otherwise raises `StepFailed`."""
        if not self.ok:
            raise StepFailed(self)
        return self

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def cached(self) -> bool:
        """Whether the call reused this step instead of running."""
        return bool(self.raw.get("cached"))

    @property
    def id(self) -> str:
        return str(self.raw["id"])

    @property
    def kind(self) -> str:
        return str(self.raw["kind"])

    @property
    def lang(self) -> str:
        return str(self.raw["lang"])

    @property
    def output(self) -> str:
        """Stdout, then stderr."""
        return self.stdout + self.stderr

    @property
    def timed_out(self) -> bool:
        return bool(self.raw["timed_out"])

    @property
    def interrupted(self) -> bool:
        return bool(self.raw["interrupted"])

    @property
    def refused(self) -> bool:
        """Whether a person rejected the call, so that it never ran."""
        return bool(self.raw["refused"])

    @property
    def truncated(self) -> bool:
        return bool(self.raw["truncated"])

    @property
    def duration(self) -> float:
        """In seconds."""
        return float(self.raw["duration_ms"]) / 1000

    @property
    def tags(self) -> list[str]:
        return list(self.raw["tags"])

    @property
    def notices(self) -> list[str]:
        """Word of anything that was lost, such as an interpreter's variables."""
        return list(self.raw["notices"])

    @property
    def findings(self) -> list[Finding]:
        """Where the step holds credentials."""
        return [Finding(f["kind"], f["in"], f.get("name"), f.get("path"), f.get("line")) for f in self.raw["findings"]]

    @property
    def trace(self) -> Trace:
        return Trace._parse(self.raw["trace"])

    @property
    def agent(self) -> AgentInfo:
        return cast(AgentInfo, self.raw.get("agent", {}))

    @property
    def shown(self) -> str | None:
        """What the model was shown, if that was not the raw output."""
        return cast("str | None", self.raw.get("shown"))

    @property
    def value(self) -> Any:
        """A Python step's last value, if that is plain data: numbers, text, and lists and dicts of them."""
        return self._last_result().get("json")

    @property
    def text(self) -> str | None:
        """The `repr` of a Python step's last value."""
        return self._last_result().get("text")

    @property
    def table(self) -> Table | None:
        """A Python step's last value, if that is a pandas DataFrame or Series."""
        if not (raw := self._last_result().get("table")):
            return None
        return Table(raw["columns"], raw["index_columns"], raw["rows"], raw["total_rows"], raw["total_columns"])

    @property
    def images(self) -> list[Image]:
        """The matplotlib figures that a Python step showed or changed."""
        found = (result for result in self.raw["results"] if result["type"] == "image")
        return [Image(base64.b64decode(raw["png_base64"]), raw["width"], raw["height"]) for raw in found]

    def _last_result(self) -> JSON:
        return next((result for result in self.raw["results"] if result["type"] != "image"), {})


@dataclass(frozen=True)
class Session:
    name: str
    steps: int
    backend: str
    workdir: str
    task: str
    labels: dict[str, str]
    verdict: str | None
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Session:
        keys = ("name", "steps", "backend", "workdir", "task", "labels")
        return cls(**{key: raw[key] for key in keys}, verdict=raw.get("verdict"), raw=raw)


@dataclass(frozen=True)
class State:
    """A harness's own state, as it was sent."""

    data: Any
    step: int
    """The step that it came with. It dates from just before that step ran."""

    @classmethod
    def _parse(cls, raw: JSON | None) -> State | None:
        return cls(raw["data"], raw["step"]) if raw else None


@dataclass(frozen=True)
class Restored:
    step: int
    kept_as: str | None
    """The session that holds the later steps, if there were any."""
    files_only: bool
    state: State | None


@dataclass(frozen=True)
class DiffRow:
    """A step of each run, side by side. The status is same, result, command, only_a or only_b."""

    a: int | None
    b: int | None
    status: str


@dataclass(frozen=True)
class Diff:
    """How two runs differ. It is true if they do."""

    summary: list[str]
    first_divergence: DiffRow | None
    rows: list[DiffRow] = field(repr=False)
    only_a: list[str]
    only_b: list[str]
    changed: list[str]
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Diff:
        first, files = raw["first_divergence"], raw["files"]
        divergence = DiffRow(first["a"], first["b"], first["reason"]) if first else None
        rows = [DiffRow(row["a"], row["b"], row["status"]) for row in raw["rows"]]
        return cls(raw["summary"], divergence, rows, files["only_a"], files["only_b"], files["changed"], raw)

    def __bool__(self) -> bool:
        return bool(self.raw["differs"])
