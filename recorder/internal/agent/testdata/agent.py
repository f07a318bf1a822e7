# An agent for the tests, in Chat Completions. It takes tasks as arguments, or else a line at a time.
import http.client
import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

base = urlsplit(os.environ["OPENAI_BASE_URL"])
messages = []


def post(route, body):
    connection = http.client.HTTPConnection(base.netloc)
    connection.request("POST", base.path + route, json.dumps(body), {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
    response = connection.getresponse()
    return response.status, response.read().decode()


def work(task):
    messages.append({"role": "user", "content": task})
    while True:
        status, text = post("/chat/completions", {"model": "big", "tools": [{"type": "function"}], "messages": messages})
        if status != 200:
            print("status", status, text, flush=True)
            if status == 429:
                continue
            sys.exit(7)
        message = json.loads(text)["choices"][0]["message"]
        messages.append(message)
        if not message.get("tool_calls"):
            print(message["content"], flush=True)
            return
        for call in message["tool_calls"]:
            done = subprocess.run(json.loads(call["function"]["arguments"])["command"], check=False, shell=True, text=True, capture_output=True)
            result = f"<returncode>{done.returncode}</returncode>\n<output>\n{done.stdout}{done.stderr}</output>"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if sys.argv[1:] == ["files"]:
    print(post("/files", {})[0])
else:
    for line in sys.argv[1:] or sys.stdin:
        work(line.strip())
