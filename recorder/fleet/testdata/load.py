"""Works in one E2B sandbox for each line of its input, and prints as JSON how each call went."""

import json
import random
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from e2b import Sandbox

COMMANDS = 10
printing = threading.Lock()


def report(**event: Any) -> None:
    with printing:
        print(json.dumps(event), flush=True)


def persist(call: Callable[[], Any], **about: str) -> Any:
    for _ in range(100):
        try:
            return call()
        except Exception as error:  # noqa: BLE001
            report(error=str(error), **about)
            time.sleep(0.5)
    raise SystemExit(f"gave up: {about}")


def work(number: int) -> None:
    chance = random.Random(number)
    box = persist(lambda: Sandbox.create(timeout=3600, metadata={"load": str(number)}))
    name = box.sandbox_id
    for i in range(COMMANDS):
        word = f"w{number}-{i}"
        try:
            done = box.commands.run(f"sleep {chance.choice([0, 0, 0, 1])}; echo {word} >> log; cat log", timeout=120)
            report(sandbox=name, word=word, log=done.stdout.split())
        except Exception as error:  # noqa: BLE001
            report(sandbox=name, word=word, error=str(error))
        time.sleep(chance.choice([0, 0, 0, 1, 4]))
    persist(box.kill, sandbox=name)
    report(sandbox=name, done=True)


for line in sys.stdin:
    threading.Thread(target=work, args=(int(line),)).start()
