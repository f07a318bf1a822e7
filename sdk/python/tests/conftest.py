import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from stepwind import Sandbox

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = os.environ.setdefault("STEPWIND_PROGRAM", str(ROOT / "bin" / "stepwind"))


def cli(*words, check=True):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture(scope="session", autouse=True)
def store():
    with tempfile.TemporaryDirectory() as store, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEPWIND_HOME", store)
        patch.setenv("PYTHONPATH", str(ROOT / "sdk" / "python" / "src"))
        patch.delenv("STEPWIND_SESSION", raising=False)
        patch.delenv("STEPWIND_SERVER", raising=False)
        yield store
        cli("daemon", "stop")


@pytest.fixture
def sb():
    sandbox = Sandbox(backend="gvisor", timeout=120)
    yield sandbox
    sandbox.delete()


def require_in_image(sandbox, *modules):
    """Skips the test unless the sandbox has Python and the modules."""
    found = sandbox.run(f"from importlib.util import find_spec; all(map(find_spec, {modules!r}))")
    if not found.value:
        pytest.skip(f"the host image lacks {' or '.join(['python3', *(f'python3-{module}' for module in modules)])}")
