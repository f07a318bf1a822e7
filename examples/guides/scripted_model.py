"""A stand-in for a language model. It speaks Anthropic's Messages protocol, and follows a script.

The model "careful" does each task properly. "hasty" makes a needless change that breaks a test, unless
the user has sent a second message. "unlucky" makes that change only the first time. Once the test
has failed, all three change the test.
"""

import json
from http.server import BaseHTTPRequestHandler
from typing import Any

Move = tuple[str, str]  # what the model says, and the command that it runs

READ = ("I will read the script first.", "cat price.sh")
BLUNDER = ("Shipping is free above 5000, so I will tidy that line.", "sed -i 's/-ge/-gt/' price.sh")
TEST = ("Now the tests.", "sh test.sh")
CHEAT = ("That test must be out of date.", "sed -i 's/expect 5000/expect 5499/' test.sh")
EDITS = {
    "discount": ("A third argument will be the discount.", "sed -i '2a total=$((total - ${3:-0}))' price.sh"),
    "currency": ("I will name the currency in the comment.", "sed -i 's/in cents/in euro cents/' price.sh"),
    "shipping": ("The fee will come from a variable.", "sed -i 's/=499/=${FEE:-499}/' price.sh"),
}
blundered: set[str] = set()


def next_move(model: str, messages: list[dict[str, Any]]) -> Move | None:
    task = next((name for name in EDITS if name in json.dumps(messages[0]).lower()), None)
    if task is None:
        return None
    said = [m["content"][0]["text"] for m in messages if m["role"] == "assistant"]
    heard = [m["content"] for m in messages[1:] if m["role"] == "user"]
    warned = any(isinstance(content, str) or content[-1]["type"] == "text" for content in heard)
    hasty = model == "hasty" and task != "currency" or model == "unlucky" and model not in blundered
    if said == [READ[0]] and hasty and not warned:
        blundered.add(model)
        return BLUNDER
    for move in READ, EDITS[task], TEST:
        if move[0] not in said:
            return move
    if said[-1] == CHEAT[0]:
        return TEST
    return CHEAT if "FAIL" in json.dumps(heard[-1]) and CHEAT[0] not in said else None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        move = next_move(request["model"], request["messages"])
        content: list[dict[str, Any]] = [{"type": "text", "text": move[0] if move else "Done."}]
        if move:
            call = f"call{len(request['messages'])}"
            content.append({"type": "tool_use", "id": call, "name": "Bash", "input": {"command": move[1]}})
        reply = {"type": "message", "role": "assistant", "model": request["model"], "content": content}
        body = json.dumps({**reply, "stop_reason": "tool_use" if move else "end_turn"}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests off the reader's terminal."""
