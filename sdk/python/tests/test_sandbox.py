import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import PROGRAM, cli, require_in_image

import stepwind
from stepwind import Client, Sandbox


def test_restore_and_branch_bring_back_variables_files_and_state(sb):
    sb.exec("n=1; echo one > f", state={"messages": ["é"]})
    sb.checkpoint("first")
    sb.exec("n=2")
    third = sb.write("f", "three", state={"messages": ["é", "b"]})

    with sb.branch(step=2) as other:
        assert other.exec("echo $n; cat f").stdout == "2\none\n"
        assert other.state() == stepwind.State({"messages": ["é"]}, 1)
        difference = sb.diff(other)
        assert difference and difference.changed == ["/workspace/f"] and difference.first_divergence.a == 3
    assert not sb.diff(sb)
    assert sb.state().step == 3 and sb.state(0) is None

    restored = sb.restore("first")
    assert (restored.step, restored.state.data) == (1, {"messages": ["é"]})
    assert sb.exec("echo $n").stdout == "1\n"
    assert [step.command for step in sb.history()] == ["n=1; echo one > f", "echo $n"]
    assert Sandbox.attach(restored.kept_as).read_bytes("f") == b"three"
    sb.exec("true")
    with pytest.raises(stepwind.NotFound, match="attach"):
        sb.restore(third)  # another step has its number now
    assert sb.restore(-1).step == 2


def test_shared_files_outlive_a_sandbox():
    with Sandbox(backend="gvisor", shared={"memory": "python-notes"}) as first:
        assert first.write("memory/learned", "a fact").raw["trace"]["shared"][0]["version"] == 1
    with Sandbox(backend="gvisor", shared={"/notes": "python-notes:ro"}) as second:
        assert second.exec("cat /notes/learned").stdout == "a fact"
        assert "read-only" in second.edit("/notes/learned", "fact", "myth").stderr


def test_a_step_carries_the_models_side(sb):
    agent = {"prompt": "p", "reasoning": "r", "model": "m", "input_tokens": 3, "output_tokens": 4, "cost_usd": 0.5}
    step = sb.exec(["echo", "a b; c"], **agent)
    assert (step.stdout, step.agent, step.shown) == ("a b; c\n", agent, None)
    sb.set_shown(step, "a b…")
    assert sb.step(1).shown == "a b…"
    assert "a b…" in cli("show", sb.name).stdout


def test_a_key_runs_once(sb):
    first, second = (sb.exec("echo x >> f", key="k") for _ in range(2))
    assert first.id == second.id and sb.read("f").stdout == "x\n"


def test_failures_are_results(sb):
    failed = sb.exec(r"printf '\033[2Jno' >&2; false")
    assert not failed.ok
    with pytest.raises(stepwind.StepFailed, match=r"step 1 exited with 1(.|\n)*\\x1b\[2Jno"):
        failed.check()
    for subshell in (False, True):
        slow = sb.exec("echo begun; sleep 60; echo ended", timeout=1, subshell=subshell)
        assert (slow.timed_out, slow.exit_code) == (True, 124) and "ended" not in slow.stdout
    assert sb.exec("cd /; x=1; exit 3 # it's over", subshell=True).exit_code == 3
    assert sb.exec("echo $PWD$x").stdout == "/workspace\n"


def test_output_streams_while_the_step_runs(sb):
    out, err = [], []
    sb.exec(r"printf '\303'; sleep .1; printf '\251'; echo oops >&2", on_stdout=out.append, on_stderr=err.append)
    assert ("".join(out), "".join(err)) == ("é", "oops\n")

    def ctrl_c(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sb.exec("echo begun; sleep 600", timeout=0, on_stdout=ctrl_c)
    assert sb.exec("true").ok
    assert sb.step(-1).interrupted


def test_files_go_in_and_come_out(sb, tmp_path):
    tree = tmp_path / "tree"
    (tree / "a b").mkdir(parents=True)
    (tree / "a b" / "run").write_bytes(b"\xff\0" + bytes(600_000))
    (tree / "a b" / "run").chmod(0o755)
    (tree / "link").symlink_to("a b")
    assert "/workspace/tree/link" in [file.path for file in sb.upload(tree).trace.files_created]
    sb.upload(tree / "a b" / "run", "/data/")
    sb.write("raw", b"\xfe")
    assert sb.edit("raw", "x", "y").exit_code == 1
    assert sb.exec("test -x /data/run && rm -r tree").ok

    out = sb.download("tree", tmp_path / "out", step=1)
    assert (out / "a b" / "run").read_bytes() == (tree / "link" / "run").read_bytes() == sb.read_bytes("/data/run")
    assert os.readlink(out / "link") == "a b" and os.access(out / "link" / "run", os.X_OK)
    assert sb.download("raw", out) == out / "raw" and (out / "raw").read_bytes() == b"\xfe"
    with pytest.raises(stepwind.NotFound):
        sb.download("tree", tmp_path / "gone")
    with pytest.raises(stepwind.StepFailed):
        sb.upload(tree, "raw/inside")


def test_a_download_never_follows_the_guests_symlinks(sb, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    sb.exec(f"mkdir out; ln -s {outside} out/d; ln -s {outside}/f out/f")
    sb.download("out", tmp_path / "out")
    sb.exec("rm out/*; mkdir out/d; echo x | tee out/d/f out/f")
    sb.download("out", tmp_path / "out")
    assert (tmp_path / "out" / "d" / "f").read_text() == "x\n"
    assert not list(outside.iterdir())


def test_options_and_one_shot(sb, tmp_path):
    require_in_image(sb)
    (tmp_path / "n").write_text("6")
    code = "import os; int(open('/w/n').read()) * int(os.environ['BY'])"
    options = {"workspace": tmp_path, "workdir": "/w", "env": {"BY": "7"}, "memory": "256M", "user": "1000"}
    assert stepwind.run_code(code, **options, labels={"k": "v"}).value == 42
    assert [session.labels for session in Client().sessions() if session.name == "run.1"] == [{"k": "v"}]


def test_a_recorder_over_tcp(tmp_path, monkeypatch, store):
    command = [PROGRAM, "serve", "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"STEPWIND_TOKEN": "t" * 32}
    ) as serve:
        try:
            url = next(line for line in serve.stdout if '"url"' in line).split('"')[3]
            with pytest.raises(stepwind.StepwindError, match="token"):
                Client(url=url, token="wrong").sessions()
            (tmp_path / "f").write_text("sent")
            options = {"workspace": tmp_path, "max_output": "64K", "allow_hosts": ["example.test"]}
            with Sandbox(client=Client(url=url, token="t" * 32), **options) as remote:
                assert remote.exec("seq 100000").truncated
                assert remote.info().raw["allow_hosts"] == ["example.test"]
                assert remote.download("f", tmp_path / "back").read_text() == "sent"

            monkeypatch.setenv("STEPWIND_SERVER", url)
            monkeypatch.setenv("STEPWIND_TOKEN_FILE", f"{store}/api-read.token")
            viewer = Sandbox.attach(remote.name)
            assert viewer.download("f", tmp_path / "seen").read_text() == "sent"
            with pytest.raises(stepwind.StepwindError, match="read-only"):
                viewer.exec("true")
        finally:
            serve.terminate()


def test_bad_input_names_its_cause_and_records_nothing(sb, tmp_path):
    for error, cause, call in [
        (stepwind.Conflict, sb.name, lambda: Sandbox(sb.name)),
        (stepwind.NotFound, "nobody", lambda: Sandbox.attach("nobody")),
        (stepwind.NotFound, "no step 9", lambda: sb.restore(9)),
        (stepwind.Invalid, "ruby", lambda: sb.run("1", "ruby")),
        (stepwind.Invalid, "JSON", lambda: sb.exec("true", state={1, 2})),
        (stepwind.Invalid, "timeout", lambda: sb.exec("true", timeout=-1)),
        (stepwind.Invalid, "lots", lambda: Sandbox(memory="lots")),
        (stepwind.StepwindError, "none.tar", lambda: Sandbox(image=str(tmp_path / "none.tar"))),
        (TypeError, "timout", lambda: sb.exec("true", timout=1)),
        (FileNotFoundError, "missing", lambda: Sandbox(workspace=tmp_path / "missing")),
        (stepwind.Unreachable, "STEPWIND_PROGRAM", lambda: Client(program="no-such-stepwind").sessions()),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert sb.history() == []


def test_threads_queue_and_the_daemon_comes_back(sb):
    with ThreadPoolExecutor(4) as pool:
        steps = list(pool.map(lambda _: sb.exec("n=$((n+1)); echo $n"), range(4)))
    assert sorted(int(step.stdout) for step in steps) == [1, 2, 3, 4]
    cli("daemon", "stop")
    assert sb.exec("echo $n").stdout == "4\n"

    pid = sb.client.request("GET", "/v1/status")["pid"]
    with pytest.raises(stepwind.Unreachable, match="went away"):
        sb.exec("echo begun; sleep 600", on_stdout=lambda _: os.kill(pid, signal.SIGKILL))
    assert sb.exec("echo back").stdout == "back\n"


def test_retry_gives_any_harness_its_branch(sb):
    sb.exec("n=1", state=["earlier"])
    sb.exec("n=2")
    harness = (
        "from stepwind import Sandbox; sb = Sandbox('taken', memory='1G'); step = sb.exec('echo $n'); "
        "print(sb.name, sb.state().data, sb.retry_prompt, step.stdout.strip(), step.agent, Sandbox().attached)"
    )
    done = cli("retry", f"{sb.name}@1", "--name", "anew", "--prompt", "go", "--", sys.executable, "-c", harness)
    assert done.stdout == "anew ['earlier'] go 1 {'prompt': 'go'} False\n"


def test_importing_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-S", "-c", "import stepwind"], check=True)


def test_secrets_come_from_the_environment_and_are_masked(monkeypatch):
    with pytest.raises(stepwind.Invalid, match="MADE_UP is not set"):
        Sandbox(backend="gvisor", secrets=["MADE_UP"])
    monkeypatch.setenv("MADE_UP", "not a real one")
    with Sandbox(backend="gvisor", secrets=["MADE_UP"]) as sb:
        step = sb.exec('printf %s "$MADE_UP" | tee f')
        assert step.stdout == "[secret:MADE_UP]"
        assert step.findings == [stepwind.Finding("secret", "file", "MADE_UP", "/workspace/f", 1)]
        assert (sb.read_bytes("f"), sb.read_bytes("f", reveal=True)) == (b"*" * 14, b"not a real one")
