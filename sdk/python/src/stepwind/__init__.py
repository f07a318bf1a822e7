"""Run an agent's code in a sandbox that can go back to any step."""

from ._client import Client
from ._errors import Conflict, Invalid, NotFound, StepFailed, StepwindError, Unreachable
from ._inquiries import Bisected, BlameLine, Patch, Probed, StepSummary, Touch, Trial
from ._models import Command, Diff, DiffRow, FileChange, Finding, Image, Restored, Session, State, Step, Table, Trace
from ._options import AgentInfo, CheckOptions, CodeOptions, SandboxOptions, StepOptions
from ._sandbox import Sandbox, run_code

__version__ = "0.1.0"

__all__ = [
    "AgentInfo",
    "Bisected",
    "BlameLine",
    "CheckOptions",
    "Client",
    "CodeOptions",
    "Command",
    "Conflict",
    "Diff",
    "DiffRow",
    "FileChange",
    "Finding",
    "Image",
    "Invalid",
    "NotFound",
    "Patch",
    "Probed",
    "Restored",
    "Sandbox",
    "SandboxOptions",
    "Session",
    "State",
    "Step",
    "StepFailed",
    "StepOptions",
    "StepSummary",
    "StepwindError",
    "Table",
    "Touch",
    "Trace",
    "Trial",
    "Unreachable",
    "run_code",
]
