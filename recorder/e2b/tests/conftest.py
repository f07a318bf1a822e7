"""These tests run under `stepwind e2b`, with STEPWIND_HOME set. e2b_linux_test.go starts them."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="session")
def stepwind() -> Callable[..., Any]:
    def run(command: str, *args: str) -> Any:
        done = subprocess.run([os.environ["STEPWIND_PROGRAM"], command, "--json", *args], capture_output=True, check=False)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def box() -> Iterator[Sandbox]:
    sandbox = Sandbox.create(timeout=3600, metadata={"suite": "a b&c"}, envs={"GREETING": "hello"})
    yield sandbox
    sandbox.kill()
