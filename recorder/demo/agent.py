"""A whole agent in one page, for `stepwind demo`. It knows nothing of Stepwind."""

import contextlib
import http.client
import io
import json
import os
import subprocess
import sys
from typing import Any
from urllib.parse import urlsplit

TOOLS = [
    {"name": "Bash", "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}}},
    {"name": "python", "input_schema": {"type": "object", "properties": {"code": {"type": "string"}}}},
]
variables: dict[str, Any] = {}


def ask(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    connection = http.client.HTTPConnection(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    request = {"model": "scripted", "max_tokens": 1024, "tools": TOOLS, "messages": messages}
    connection.request("POST", "/v1/messages", json.dumps(request), {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
    if "error" in reply:
        sys.exit(reply["error"]["message"])
    return list(reply["content"])


def run(call: dict[str, Any]) -> dict[str, Any]:
    result = {"type": "tool_result", "tool_use_id": call["id"]}
    if call["name"] == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(call["input"]["code"], variables)  # noqa: S102 - running the model's code is this tool's job
        return {**result, "content": printed.getvalue()}
    done = subprocess.run(call["input"]["command"], check=False, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        return {**result, "content": f"Exit code {done.returncode}\n{done.stdout}", "is_error": True}
    return {**result, "content": done.stdout}


def main(task: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": task}]
    while True:
        blocks = ask(messages)
        print(*(block["text"] for block in blocks if block["type"] == "text"), flush=True)
        results = [run(block) for block in blocks if block["type"] == "tool_use"]
        if not results:
            return
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


main(sys.argv[1])
