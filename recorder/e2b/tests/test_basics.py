"""What every version of the SDK, and every backend, must do."""

import urllib.request
from collections.abc import Callable
from typing import Any

import pytest
from e2b import CommandExitException, NotFoundException
from e2b_code_interpreter import Sandbox


def test_a_command_is_a_step(box: Sandbox, stepwind: Callable[..., Any]) -> None:
    command = "echo $GREETING $(id -un) $PWD $(sudo id -u); echo x > made; echo oops >&2; exit 3"
    with pytest.raises(CommandExitException) as failed:
        box.commands.run(command)
    assert (failed.value.stdout, failed.value.stderr, failed.value.exit_code) == ("hello user /home/user 0\n", "oops\n", 3)
    step = stepwind("show", box.sandbox_id)
    assert (step["command"], step["stdout"], step["exit_code"]) == (command, failed.value.stdout, 3)
    assert [file["path"] for file in step["trace"]["files_created"]] == ["/home/user/made"]


def test_files(box: Sandbox, stepwind: Callable[..., Any]) -> None:
    content = bytes(range(256)) * 5000
    box.files.write("dir/a.bin", content)
    assert box.files.read("dir/a.bin", format="bytes") == content
    box.files.rename("dir/a.bin", "dir/b.bin")
    assert [(file.path, file.owner) for file in box.files.list("dir")] == [("/home/user/dir/b.bin", "user")]
    assert urllib.request.urlopen(box.download_url("dir/b.bin")).read() == content
    box.files.remove("dir")
    with pytest.raises(NotFoundException):
        box.files.read("dir/b.bin")
    kinds = [step["kind"] for step in stepwind("log", box.sandbox_id)["steps"][-7:]]
    assert kinds == ["write", "read", "write", "read", "read", "write", "read"]


def test_code_keeps_its_variables_through_a_pause(box: Sandbox, stepwind: Callable[..., Any]) -> None:
    assert box.run_code("kept = 41; print('set')").logs.stdout == ["set\n"]
    box.beta_pause()
    assert not box.is_running()
    box.connect(timeout=3600)
    assert box.run_code("str(kept + 1)").text == "42"
    # By now the reads have the snapshots that they did not wait for.
    assert {step["snapshot"] for step in stepwind("log", box.sandbox_id)["steps"][:-1]} == {"full"}
