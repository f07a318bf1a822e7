"""Finds a store's daemon through the `stepwind` program, which starts it if need be."""

from __future__ import annotations

import http.client
import json
import os
import shutil
import socket
import subprocess
from typing import Any

from ._errors import StepwindError, Unreachable
from ._options import LocalPath


class Daemon:
    def __init__(self, store: LocalPath | None, program: LocalPath | None) -> None:
        self.store = os.path.abspath(store) if store else None
        self._program = program or os.environ.get("STEPWIND_PROGRAM")
        self._socket = ""

    def connection(self) -> http.client.HTTPConnection:
        try:
            return self._connect()
        except (OSError, http.client.HTTPException):  # it was never started, or it has left since
            try:
                started = self.command("daemon", "start")
            except StepwindError as error:
                raise Unreachable(*error.args) from None
            self.store, self._socket = started["store"], started["socket"]
        return self._connect()

    def command(self, *words: str) -> Any:
        """Runs the program, and returns what it prints."""
        line = [self._find_program(), "--json", *(["--store", self.store] if self.store else []), *words]
        done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode != 0:
            message = done.stderr.decode(errors="replace").strip().removeprefix("stepwind: ")
            raise StepwindError(message or f"{line[0]} exited with {done.returncode}")
        return json.loads(done.stdout)

    def _connect(self) -> http.client.HTTPConnection:
        if not self._socket:
            raise FileNotFoundError
        connection = http.client.HTTPConnection("stepwind")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            connection.sock.settimeout(None)  # a call may be held at a breakpoint for any length of time
            connection.sock.connect(self._socket)
            # A dying daemon's socket still takes connections. Asking first means that no step is ever sent twice.
            connection.request("OPTIONS", "*")
            with connection.getresponse() as response:
                if response.will_close:
                    raise ConnectionAbortedError("the recorder is shutting down")
        except BaseException:
            connection.close()
            raise
        return connection

    def _find_program(self) -> str:
        choices = [self._program] if self._program else [*_packaged(), "stepwind", "~/.local/bin/stepwind"]
        for choice in choices:
            if found := shutil.which(os.path.expanduser(choice)):
                return found
        raise Unreachable(
            f"the program {os.fspath(choices[0])} was not found: install Stepwind's wheel for this platform, "
            "run `make install` in its repository, or set STEPWIND_PROGRAM to its path"
        )


def _packaged() -> list[str]:
    """Finds the program that came in one wheel with this module, which need not be on PATH."""
    from importlib import metadata  # slow to import, and needed only here

    installed = metadata.distributions(name="stepwind", path=[os.path.dirname(os.path.dirname(__file__))])
    return [str(file.locate()) for package in installed for file in package.files or [] if file.name == "stepwind"]
