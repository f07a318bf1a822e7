"""What the calls that look along a session return. Each keeps the whole of its JSON as `raw`."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field

from ._models import JSON, Step, Trace


def exact(raw: JSON, key: str) -> bytes:
    """Returns the bytes of a text, which has a sibling in base64 if it is not UTF-8."""
    return base64.b64decode(raw[f"{key}_base64"]) if f"{key}_base64" in raw else raw[key].encode()


@dataclass(frozen=True)
class StepSummary:
    """A step without its output or trace."""

    number: int
    id: str
    kind: str
    command: str
    exit_code: int | None
    failed: bool
    tags: list[str]
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> StepSummary:
        return cls(
            raw["step"], raw["id"], raw["kind"], raw["command"], raw["exit_code"], raw["failed"], raw["tags"], raw
        )


@dataclass(frozen=True)
class BlameLine:
    """A line of a file, without its ending. The step is None if no recorded one wrote it."""

    number: int
    text: str
    step: StepSummary | None
    raw: JSON = field(repr=False)


@dataclass(frozen=True)
class Touch:
    """A step, with the part of its trace that concerns one path."""

    step: StepSummary
    trace: Trace


@dataclass(frozen=True)
class Patch:
    """A change to the workspace, as `git apply` takes it."""

    data: bytes = field(repr=False)
    files: int
    omitted: list[str]
    """The paths whose changes git cannot express."""
    masked: bool
    """Whether stars stand in for a secret."""
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Patch:
        return cls(exact(raw, "patch"), raw["files"], raw["omitted"], raw.get("masked", False), raw)


@dataclass(frozen=True)
class Trial:
    """One run of a check. The verdict is pass, fail or skip."""

    step: int
    verdict: str
    exit_code: int | None
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Trial:
        return cls(raw["step"], raw["verdict"], raw["exit_code"], raw["stdout"], raw["stderr"], raw)


@dataclass(frozen=True)
class Bisected:
    """The first step at which a check fails."""

    first_bad: int
    last_good: int
    skipped: list[int]
    """The steps between those two, any of which may be the guilty one."""
    step: Step = field(repr=False)
    trials: list[Trial] = field(repr=False)
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Bisected:
        trials = [Trial._parse(trial) for trial in raw["trials"]]
        return cls(raw["first_bad"], raw["last_good"], raw["skipped"], Step._parse(raw["step"]), trials, raw)


@dataclass(frozen=True)
class Probed:
    """How a check fared along a session."""

    summary: str
    fixed_at: list[int]
    broken_at: list[int]
    trials: list[Trial] = field(repr=False)
    raw: JSON = field(repr=False)

    @classmethod
    def _parse(cls, raw: JSON) -> Probed:
        return cls(raw["summary"], raw["fixed_at"], raw["broken_at"], [Trial._parse(t) for t in raw["trials"]], raw)
