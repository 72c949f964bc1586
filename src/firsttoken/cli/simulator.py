"""The demo's simulated model server. It speaks chat completions, embeddings and messages."""

import contextlib
import json
import signal
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PAUSE = 0.3
_SECONDS_PER_WORD = 0.02
_EMBEDDING_SECONDS = 0.1
_ANSWER = "Until the first token comes, all that the user can see is a blank screen."
_PROMPT_TOKENS = 14


def _words() -> Iterator[str]:
    time.sleep(PAUSE)
    for index, word in enumerate(_ANSWER.split()):
        yield f" {word}" if index else word
        time.sleep(_SECONDS_PER_WORD)


def _chat(request: dict[str, Any]) -> Iterator[str]:
    def chunk(**fields: Any) -> str:
        head = {"id": "simulated", "object": "chat.completion.chunk", "created": 0}
        return f"data: {json.dumps({**head, 'model': request['model'], **fields})}"

    def choice(delta: dict[str, Any], finish_reason: str | None = None) -> str:
        return chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    yield choice({"role": "assistant", "content": ""})
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        time.sleep(PAUSE)
        function = {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}
        call = {"index": 0, "id": "simulated", "type": "function", "function": function}
        yield choice({"tool_calls": [call]}, "tool_calls")
    else:
        for word in _words():
            yield choice({"content": word})
        yield choice({}, "stop")
    if request.get("stream_options"):
        tokens = len(_ANSWER.split())
        usage = {"prompt_tokens": _PROMPT_TOKENS, "completion_tokens": tokens}
        yield chunk(choices=[], usage={**usage, "total_tokens": _PROMPT_TOKENS + tokens})
    yield "data: [DONE]"


def _messages(request: dict[str, Any]) -> Iterator[str]:
    def event(name: str, **fields: Any) -> str:
        return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}"

    message = {"id": "simulated", "type": "message", "role": "assistant", "content": []}
    usage = {"input_tokens": _PROMPT_TOKENS, "output_tokens": 1}
    yield event("message_start", message={**message, "model": request["model"], "usage": usage})
    yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for word in _words():
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
    yield event("content_block_stop", index=0)
    usage = {"output_tokens": len(_ANSWER.split())}
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage)
    yield event("message_stop")


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        if self.path.endswith("/embeddings"):
            time.sleep(_EMBEDDING_SECONDS)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"index": 0, "embedding": [0.6, 0.8]}]}).encode())
            return
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for event in (_messages if "/messages" in self.path else _chat)(request):
                self.wfile.write(f"{event}\n\n".encode())

    def log_message(self, *_: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Serve on a free loopback port, and give the URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=_serve, args=(server,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _serve(server: ThreadingHTTPServer) -> None:
    if hasattr(signal, "pthread_sigmask"):
        # Signals are for the main thread, which passes them on to the program.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    server.serve_forever(poll_interval=0.05)
