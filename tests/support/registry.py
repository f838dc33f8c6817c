"""An npm registry on loopback, with just enough of the protocol for `npm install` and `npm view`."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Registry:
    def __init__(self, tls=None, tarball="{name}/-/{base}-{version}.tgz"):
        self._tarball_path = tarball
        self.requests = []
        self.cache_control = "no-store"
        self._packuments = {}
        self._tarballs = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        """The variables that send npm here, and nowhere else."""
        return {"npm_config_registry": self.url, "npm_config_offline": "false", "npm_config_fetch_retries": "0"}

    def publish(self, name, version, files=None, *, tag="latest", date="2020-01-01", **fields):
        """`files` maps paths to text; `fields` go into package.json."""
        manifest = {"name": name, "version": version, **fields}
        path = self._tarball_path.format(name=name, base=name.rpartition("/")[2], version=version)
        self._tarballs[path] = data = _tarball({"package.json": json.dumps(manifest), **(files or {})})
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()
        packument = self._packuments.setdefault(name, {"name": name, "versions": {}, "dist-tags": {}})
        packument["versions"][version] = manifest | {"dist": {"tarball": f"{self.url}/{path}", "integrity": integrity}}
        packument["dist-tags"][tag] = version
        packument.setdefault("time", {})[version] = f"{date}T00:00:00.000Z"

    def _answer(self, path):
        if path in self._packuments:
            return 200, "application/json", json.dumps(self._packuments[path]).encode()
        if path in self._tarballs:
            return 200, "application/octet-stream", self._tarballs[path]
        return 404, "application/json", b'{"error": "Not found"}'

    def _handler(self):
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = unquote(self.path).lstrip("/")
                registry.requests.append(path)
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, kind, body = registry._answer(path)
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Cache-Control", registry.cache_control)
                self.end_headers()
                with suppress(ConnectionError):  # Some tests kill npm in the middle of a download.
                    self.wfile.write(body)

            def do_POST(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        return Handler


def _tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)  # Two registries then publish the same bytes.
