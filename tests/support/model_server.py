"""A model server on loopback that gives scripted replies. It also serves as the proxy for any other host."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


class Raw(NamedTuple):
    """A reply that is not plain JSON. `chunks` may never end."""

    status: int = 200
    chunks: object = ()
    headers: tuple = ()


class ModelServer(ThreadingHTTPServer):
    """`replies` holds, by path and query, a JSON value, a `Raw`, or a function from the request's body to either."""

    request_queue_size = 64

    def __init__(self, replies=None, *, delay=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.delay, self.key = replies or {}, delay, None
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # The path and the headers of each.
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def as_ollama(self, models):
        """`models` has the `num_ctx` of each, or None."""
        rows = [{"name": name, "model": name, "digest": f"of-{context}", "size": 1} for name, context in models.items()]

        def show(body):
            context = models[body["model"]]
            info = {"general.architecture": "qwen3", "qwen3.context_length": 40960}
            parameters = f"num_ctx    {context}" if context else ""
            return {"capabilities": ["completion", "tools"], "model_info": info, "parameters": parameters}

        self.replies = {"/api/tags": {"models": rows}, "/api/show": show, "/api/ps": {"models": []}}

    def as_gateway(self, *models, **fields):
        rows = [{"id": model, "object": "model", "context_length": 64000, **fields} for model in models]
        self.replies = {"/v1/models": {"object": "list", "data": rows}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, urlsplit(self.path)
        path = f"{parts.path}?{parts.query}".removesuffix("?")
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.requests.append((path, {name.lower(): value for name, value in self.headers.items()}))
        time.sleep(server.delay)
        reply = server.replies.get(path, server.replies.get("*", Raw(404)))
        if server.key and self.headers.get("authorization") != f"Bearer {server.key}":
            reply = Raw(401, [f"{self.headers.get('authorization')} is wrong".encode()])
        reply = reply(json.loads(body or "null")) if callable(reply) else reply
        status, chunks, headers = reply if isinstance(reply, Raw) else Raw(200, [json.dumps(reply).encode()])
        with suppress(OSError):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_arguments):
        pass
