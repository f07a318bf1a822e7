"""The rest of the API, and how it is recorded."""

import asyncio
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import e2b
import pytest
from e2b_code_interpreter import Sandbox

Stepwind = Callable[..., Any]


def fetch(url: str, **headers: str) -> tuple[int, str]:
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_a_background_command_has_a_step_and_its_output_is_kept(box: Sandbox, stepwind: Stepwind) -> None:
    handle = box.commands.run("read line; echo got $line", background=True, stdin=True)
    assert [process.pid for process in box.commands.list()] == [handle.pid]
    started = stepwind("show", box.sandbox_id)
    assert (started["command"], started["exit_code"]) == ("read line; echo got $line", None)
    again = box.commands.connect(handle.pid)
    box.commands.send_stdin(handle.pid, "late\n")
    assert again.wait().stdout == "got late\n"
    ended = stepwind("show", box.sandbox_id)
    assert (ended["step"], ended["stdout"], ended["exit_code"]) == (started["step"] + 1, "got late\n", 0)


def test_commands_that_overlap_say_so(box: Sandbox, stepwind: Stepwind) -> None:
    async def both() -> list[str]:
        same = await e2b.AsyncSandbox.connect(box.sandbox_id)
        meet = "touch /tmp/{}; until [ -e /tmp/{} ]; do sleep 0.05; done; echo met"
        results = await asyncio.gather(*(same.commands.run(meet.format(*names)) for names in ("ab", "ba")))
        return [result.stdout for result in results]

    before = stepwind("show", box.sandbox_id)["step"]
    assert asyncio.run(both()) == ["met\n", "met\n"]
    steps = [step for step in stepwind("log", box.sandbox_id)["steps"][before:] if step["kind"] == "exec"]
    assert len(steps) == 2
    assert any("shares a trace" in notice for step in steps for notice in step["notices"])


def test_much_output_a_timeout_and_a_terminal(box: Sandbox, stepwind: Stepwind) -> None:
    assert len(box.commands.run("head -c 9000000 /dev/zero | tr '\\0' x").stdout) == 9_000_000
    assert stepwind("show", box.sandbox_id)["truncated"]
    assert box.commands.run(f"echo $# {'y' * 300_000} | wc -c").stdout == "300003\n"
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 600", timeout=1)
    terminal, screen = box.pty.create(e2b.PtySize(rows=24, cols=91)), bytearray()
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=screen.extend)
    assert b"24 91" in screen
    steps = stepwind("log", box.sandbox_id)["steps"]
    assert [step["timed_out"] for step in steps if "sleep 600" in step["command"]] == [True]


def test_watching(box: Sandbox) -> None:
    box.files.make_dir("watched")
    watcher = box.files.watch_dir("watched", recursive=True)
    box.files.write("watched/deep/file", "x")
    assert {"deep", "deep/file"} == {event.name for event in watcher.get_new_events()}
    watcher.stop()


def test_results_errors_and_contexts(box: Sandbox, stepwind: Stepwind) -> None:
    page = box.run_code("class Page:\n  def _repr_html_(self): return '<b>hi</b>'\n!echo shell\ndisplay([1]); Page()")
    assert page.logs.stdout == ["shell\n"]
    assert [(result.json, result.html, result.is_main_result) for result in page.results] == [
        ([1], None, False),
        (None, "<b>hi</b>", True),
    ]
    assert stepwind("show", box.sandbox_id)["results"][1]["formats"] == {"text/html": "<b>hi</b>"}
    error = box.run_code("Page", context=box.create_code_context(cwd="/tmp")).error
    assert error and error.name == "NameError" and "Traceback" in error.traceback
    assert "NameError" in stepwind("show", box.sandbox_id)["stderr"]


def test_a_snapshot_is_a_step_and_any_ref_is_a_snapshot(box: Sandbox, stepwind: Stepwind) -> None:
    box.files.write("state", "before")
    snapshot = box.create_snapshot()
    assert stepwind("show", box.sandbox_id)["id"] == snapshot.snapshot_id
    box.files.write("state", "after")
    with Sandbox.create(f"{box.sandbox_id}@-1", metadata={"suite": "branch"}) as branch:
        assert branch.files.read("state") == "before"
        found = Sandbox.list(query=e2b.SandboxQuery(metadata={"suite": "a b&c"})).next_items()
        assert [info.sandbox_id for info in found] == [box.sandbox_id]
        branch.commands.run("sudo mkdir -p /logs/verifier && echo 1 | sudo tee /logs/verifier/reward.txt")
    assert not branch.is_running()
    (kept,) = stepwind("list", "--where", "suite=branch", "--where", "verdict=pass")
    assert kept["name"] == branch.sandbox_id


def test_a_template_starts_with_its_server_running(tmp_path: Path) -> None:
    (tmp_path / "index.html").write_text("served")
    template = e2b.Template(file_context_path=tmp_path).from_base_image().set_workdir("/srv/site").copy("*.html", ".")
    ready = "exec 3<>/dev/tcp/127.0.0.1/8000"
    e2b.Template.build(template.set_start_cmd("/usr/bin/python3 -m http.server 8000", ready), "site:v1")
    with Sandbox.create("site:v1", network={"allow_public_traffic": False}) as site:
        url, token = f"https://{site.get_host(8000)}/", {"e2b-traffic-access-token": site.traffic_access_token or ""}
        assert fetch(url)[0] == 403
        assert fetch(url, **token) == (200, "served")
        assert fetch(f"http://{site.get_host(8001)}/", **token)[0] == 502
    with pytest.raises(e2b.BuildException, match="exit code 7.*stepwind open"):
        e2b.Template.build(template.run_cmd("exit 7"), "broken")


def test_what_is_refused_says_why(box: Sandbox) -> None:
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    with pytest.raises(Exception, match="--allow-host"):
        Sandbox.create(network={"allow_out": ["example.invalid"], "deny_out": [e2b.ALL_TRAFFIC]})
    with pytest.raises(Exception, match="does not exist"):
        Sandbox.create("nothing")
    with pytest.raises(Exception, match="does not support"):
        box.run_code("1", language="r")
    with pytest.raises(Exception, match="no user"):
        box.commands.run("true", user="nobody-at-all")
    envd = f"http://{box.get_host(49983)}/files?path=/etc/passwd"
    assert fetch(envd)[0] == fetch(envd + "&signature=v1_x")[0] == 401
    assert fetch(envd, Origin="http://other.invalid")[0] == fetch(envd, Host="other.invalid")[0] == 403
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(urllib.request.Request(box.upload_url("/etc/passwd"), method="HEAD"))


def test_a_sandbox_from_a_wider_grant_must_be_narrowed_first() -> None:
    flags = ["--backend", "gvisor", "--no-toolchain", "--allow-host", "example.invalid"]
    wider = [os.environ["STEPWIND_PROGRAM"], "e2b", *flags]
    create = "import e2b; print(e2b.Sandbox.create().sandbox_id)"
    name = subprocess.check_output([*wider, "--", sys.executable, "-c", create], text=True).strip()
    with pytest.raises(Exception, match="example.invalid.*--allow-host"):
        Sandbox.connect(name)
    assert fetch(f"http://8000-{name}.{os.environ['E2B_DOMAIN']}/")[0] == 403
    Sandbox.update_network(name, {"deny_out": [e2b.ALL_TRAFFIC]})
    with Sandbox.connect(name) as narrowed:
        assert narrowed.commands.run("echo in").stdout == "in\n"


def test_a_sandbox_outlasts_the_daemon_and_ends_at_its_timeout(box: Sandbox) -> None:
    handle = box.commands.run("cat", background=True, stdin=True, timeout=0)
    subprocess.run([os.environ["STEPWIND_PROGRAM"], "daemon", "stop"], check=True)
    again = box.commands.connect(handle.pid)
    again.send_stdin("still here")
    again.close_stdin()
    assert again.wait().stdout == "still here"
    box.set_timeout(0)
    time.sleep(0.01)
    assert not box.is_running()
