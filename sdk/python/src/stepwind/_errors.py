"""What can go wrong. A command that fails is a result, and none of these."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._models import Step


def printable(text: str) -> str:
    """Escapes what a terminal would obey, as messages may quote the guest."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


class StepwindError(Exception):
    """Stepwind could not do what was asked."""

    reason: str | None = None
    """A stable code for the cause, such as "needs_files_only", where a program could act on it."""

    def __str__(self) -> str:
        return printable(super().__str__())


class NotFound(StepwindError, LookupError):
    """There is no such session, step, tag, image or file."""


class Conflict(StepwindError):
    """A name is taken, or a session changed meanwhile."""


class Invalid(StepwindError, ValueError):
    """The request makes no sense, or is over a limit."""


class Unreachable(StepwindError, ConnectionError):
    """The recorder could not be started or reached, or went away before it answered."""


class StepFailed(StepwindError):
    """Raised by `Step.check`."""

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        step = self.step
        how = f"exited with {step.exit_code}"
        if step.timed_out or step.interrupted or step.refused:
            how = "timed out" if step.timed_out else "was interrupted" if step.interrupted else "was rejected"
        return printable(f"step {step.number} {how}: {step.command[:200]}\n{step.output[-2000:]}".rstrip())


def from_wire(error: dict[str, str]) -> StepwindError:
    classes = {"not_found": NotFound, "conflict": Conflict, "invalid": Invalid}
    failure = classes.get(error["code"], StepwindError)(error["message"])
    failure.reason = error.get("reason")
    return failure
