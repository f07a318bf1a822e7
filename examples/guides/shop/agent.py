"""A small coding agent with one tool, a shell. It knows nothing of Stepwind."""

import argparse
import json
import os
import subprocess
from typing import Any
from urllib.request import Request, urlopen

SHELL = {"name": "Bash", "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}}}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="hasty")
parser.add_argument("task")
args = parser.parse_args()

headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
messages: list[dict[str, Any]] = [{"role": "user", "content": args.task}]
while True:
    body = json.dumps({"model": args.model, "max_tokens": 1024, "tools": [SHELL], "messages": messages})
    with urlopen(Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body.encode(), headers)) as reply:
        blocks = json.load(reply)["content"]
    results = []
    for block in blocks:
        if block["type"] == "text":
            print(block["text"], flush=True)
            continue
        code, output = subprocess.getstatusoutput(block["input"]["command"])
        content = f"Exit code {code}\n{output}" if code else output
        results.append({"type": "tool_result", "tool_use_id": block["id"], "content": content, "is_error": code != 0})
    if not results:
        break
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
