"""Hatchling's hooks for the wheel that holds both the Python SDK and the programs."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).parent

# The programs are static, so any C library will do. Go itself needs macOS 12.
PLATFORMS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


def output(*words: str | Path) -> str:
    return subprocess.check_output(words, text=True).strip()


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = output(HERE / "version")


class Programs(BuildHookInterface):
    """Adds the programs that `make dist` has staged, or else builds them for this machine."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        if "STEPWIND_STAGE" in os.environ:
            target, stage = os.environ["STEPWIND_TARGET"], Path(os.environ["STEPWIND_STAGE"])
        else:
            stage = Path(self.scratch.name)
            target = build_programs(stage)

        init = Path(self.scratch.name, "__init__.py")
        source = Path(self.root, "sdk/python/src/stepwind/__init__.py").read_text()
        init.write_text(re.sub(r"(?m)^__version__ = .*", f'__version__ = "{self.metadata.version}"', source))

        build_data["tag"] = f"py3-none-{PLATFORMS[target]}"
        build_data["pure_python"] = False
        build_data["force_include"][str(init)] = "stepwind/__init__.py"
        build_data["shared_scripts"] = {str(program): program.name for program in (stage / "bin").iterdir()}
        build_data["extra_metadata"] = {str(stage / "THIRD_PARTY_LICENSES"): "THIRD_PARTY_LICENSES"}


def build_programs(stage: Path) -> str:
    """Returns the target that it built for."""
    if not shutil.which("go"):
        raise SystemExit("Building Stepwind from its source needs Go on PATH. Install Go, or install a built wheel.")
    target = "/".join(output("go", "env", "GOHOSTOS", "GOHOSTARCH").split())
    if target not in PLATFORMS:
        raise SystemExit(f"Stepwind does not run on {target}, only on {', '.join(PLATFORMS)}.")
    subprocess.run([HERE / "stage", target, stage], check=True)
    return target
