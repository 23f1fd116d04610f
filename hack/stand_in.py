"""A model server that plays written turns, and reports a token for every four bytes."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A tool's name and arguments.
Call = tuple[str, Mapping[str, object]]
# An answer, some calls, or what comes before the next of those: seconds of thought, or a function to call.
Turn = str | list[Call] | float | Callable[[], object]
# Turns by a text that only that agent's first prompt holds.
Parts = Mapping[str, Sequence[Turn]]


class StandIn(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, parts: Parts, pace: float) -> None:
        super().__init__(("127.0.0.1", 0), Completions)
        self.parts, self.pace = parts, pace
        url = f"http://127.0.0.1:{self.server_port}/v1"
        self.provider = {"name": "openai-compatible", "baseUrl": url, "apiKeyEnv": "MODEL_KEY"}

    def reply(self, opening: str, replies_so_far: int) -> str | list[Call]:
        for turn in next(turns for cue, turns in self.parts.items() if cue in opening):
            if isinstance(turn, str | list):
                if replies_so_far == 0:
                    return turn
                replies_so_far -= 1
            elif replies_so_far == 0 and callable(turn):
                turn()
            elif replies_so_far == 0 and isinstance(turn, float):
                time.sleep(turn * self.pace)
        return "Done."


class Completions(BaseHTTPRequestHandler):
    server: StandIn

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        messages = json.loads(body)["messages"]
        turn = self.server.reply(json.dumps(messages[:2]), sum(it["role"] == "assistant" for it in messages))
        delta: dict[str, object] = {"content": turn}
        if isinstance(turn, list):
            functions = ({"name": tool, "arguments": json.dumps(given)} for tool, given in turn)
            delta = {
                "tool_calls": [
                    {"index": n, "id": f"c{len(body)}_{n}", "function": it} for n, it in enumerate(functions)
                ]
            }
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(json.dumps(delta)) // 4}
        reason = "tool_calls" if isinstance(turn, list) else "stop"
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": usage}
        # A run that was stopped has hung up.
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def stand_in(parts: Parts, pace: float = 0) -> Iterator[StandIn]:
    with StandIn(parts, pace) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
