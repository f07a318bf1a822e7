import json
import os
import signal
import threading

import pytest
from conftest import cli

from stepwind import Conflict, Invalid, NotFound, Sandbox


def test_finding_the_cause(sb, tmp_path):
    sb.write("a.txt", "one\ntwo\n")
    sb.exec("seq 1000")
    broke = sb.exec("sed -i s/two/2/ a.txt; mv a.txt b.txt")

    steps = sb.steps()
    assert [(step.number, step.kind, step.failed) for step in steps] == [
        (1, "write", False),
        (2, "exec", False),
        (3, "exec", False),
    ]
    assert "stdout" not in steps[1].raw
    assert sb.output(steps[1], offset=2, limit=4) == b"2\n3\n"
    assert sb.output(2, offset=-5) == b"1000\n"

    assert [(line.text, line.step.number) for line in sb.blame("a.txt", step=2)] == [("one", 1), ("two", 1)]
    assert [touch.step.number for touch in sb.file_history("a.txt")] == [1, 3]
    assert sb.patch().data.decode() == cli("patch", sb.name).stdout
    assert b"+2\n" in sb.patch(since=1).data
    assert sb.patch(2, since=1).files == 0

    (tmp_path / "check.sh").write_text("grep -q two *.txt")
    found = sb.bisect(["sh", "/tmp/check.sh"], good=1, put={"/tmp/check.sh": tmp_path / "check.sh"})
    assert (found.first_bad, found.last_good, found.step.id) == (3, 2, broke.id)
    probed = sb.probe("grep -q two *.txt")
    assert (probed.fixed_at, probed.broken_at) == ([1], [3])
    with pytest.raises(Conflict) as passes:
        sb.bisect("true")
    assert passes.value.reason == "no_first_bad"


def test_a_step_is_interrupted_from_elsewhere(sb):
    answers = []
    step = sb.exec("echo started; sleep 100", on_stdout=lambda _: answers.append(sb.interrupt()))
    assert (answers[0], step.interrupted, sb.interrupt()) == (True, True, False)


def test_errors_carry_reasons(sb):
    for reason, call in {
        "no_session": lambda: Sandbox.attach("nobody"),
        "no_step": lambda: sb.step(9),
        "name_taken": lambda: sb.branch(sb.name),
        None: lambda: sb.output(stream="stdin"),
    }.items():
        with pytest.raises((NotFound, Conflict, Invalid)) as failure:
            call()
        assert failure.value.reason == reason


def test_a_call_that_meets_a_dying_daemon_runs_once_in_its_successor(sb):
    daemon = json.loads(cli("daemon", "start", "--json").stdout)["pid"]
    os.kill(daemon, signal.SIGSTOP)  # its socket still takes connections
    threading.Timer(0.3, os.kill, (daemon, signal.SIGKILL)).start()
    assert sb.exec("echo once >> log; cat log").stdout == "once\n"
    assert len(sb.steps()) == 1
