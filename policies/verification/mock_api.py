"""An offline stand-in for the Messages API.

It replies "ok". If the newest user text holds `TOOL <name> <json>`, it first asks for that tool and then replies with
the tool's result. Any GET answers "pong", so that mods have something to call, and `/redirect?to=URL` redirects.
"""

import json
import re
from http.server import BaseHTTPRequestHandler
from typing import Any
from uuid import uuid4

USAGE = {"input_tokens": 1, "output_tokens": 1}

Json = dict[str, Any]


def reply_to(request: Json) -> Json:
    turns = [message for message in request["messages"] if message["role"] == "user"]
    content = turns[-1]["content"]
    for block in reversed([{"type": "text", "text": content}] if isinstance(content, str) else content):
        if block["type"] == "tool_result":
            return {"type": "text", "text": "RESULT " + json.dumps(block.get("content"))[:400]}
        if (asked := re.search(r"TOOL (\w+) (\{.*\})", block.get("text", ""))) and request.get("tools"):
            return {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": asked[1], "input": json.loads(asked[2])}
    return {"type": "text", "text": "ok"}


def event_stream(message: Json, block: Json, stop_reason: str) -> str:
    if block["type"] == "tool_use":
        start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    events: dict[str, Json] = {
        "message_start": {"message": message},
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": USAGE},
        "message_stop": {},
    }
    return "".join(f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items())


class MockApi(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.startswith("/redirect?to="):
            return self.answer("", status=302, Location=self.path.removeprefix("/redirect?to="))
        return self.answer("pong", "text/plain")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "count_tokens" in self.path:
            return self.answer('{"input_tokens": 1}')
        if not self.path.startswith("/v1/messages"):
            return self.answer("pong", "text/plain")
        request = json.loads(body)
        block = reply_to(request)
        stop_reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
        message = {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": USAGE,
        }
        if request.get("stream"):
            return self.answer(event_stream(message, block, stop_reason), "text/event-stream")
        return self.answer(json.dumps({**message, "content": [block], "stop_reason": stop_reason}))

    def answer(self, text: str, content_type: str = "application/json", status: int = 200, **headers: str) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
