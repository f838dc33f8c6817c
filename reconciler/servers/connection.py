"""Requests to one server. They stay at its origin, and are bounded in time and size.

No message repeats what the server sent, since that may hold the key.
"""

import json
import ssl
import time
from collections.abc import Mapping
from urllib.parse import urljoin

import httpx
import truststore

from reconciler import __version__
from reconciler.documents.values import Json
from reconciler.servers.listing import is_loopback, origin_of

SECONDS = 6  # For all the requests to one server together.
_MEGABYTES = 20
_REDIRECTS = 3


class ServerError(Exception):
    """Its text goes on from the server's address: `URL refuses the key`."""

    def __init__(self, problem: str, hint: str = "", status: int = 0) -> None:
        super().__init__(problem)
        self.hint, self.status = hint, status


class WrongAnswerError(ServerError):
    """The server answered, but not with what was asked for. Another path may do better."""


def too_slow() -> ServerError:
    return ServerError(f"did not answer within {SECONDS} s", "check that it is running, and try again")


class ServerConnection:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self.url, self._deadline = url, time.monotonic() + SECONDS
        if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
            raise ServerError("was not asked, since its key or a header holds a character that HTTP cannot carry")
        try:
            self._client = httpx.Client(
                # A compressed answer could grow past the limit before we can measure it.
                headers={"user-agent": f"pi-reconciler/{__version__}", "accept-encoding": "identity", **headers},
                verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=not is_loopback(url),  # A proxy's loopback is not ours.
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            hint = "HTTPS_PROXY, HTTP_PROXY and ALL_PROXY take an http:// address"
            raise ServerError("was not asked, since the proxy's address cannot be used", hint) from None

    def close(self) -> None:
        self._client.close()

    def ask(self, url: str, body: Json = None) -> Json:
        """GET, or with a body POST."""
        try:
            return self._follow(url, body)
        except httpx.TimeoutException:
            raise too_slow() from None
        except (httpx.ConnectError, httpx.ProxyError) as error:
            raise ServerError(f"cannot be reached: {error}", "check that it is running, and its address") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError):
            raise ServerError("broke off, or does not speak HTTP", "check its address") from None

    def _follow(self, url: str, body: Json) -> Json:
        for _ in range(_REDIRECTS + 1):
            if origin_of(url) != origin_of(self.url):
                hint = "if the server has moved, change the baseUrl"
                raise WrongAnswerError("redirects to another host, port or scheme, where no key is sent", hint)
            with self._client.stream("POST" if body else "GET", url, json=body, timeout=self._time_left()) as response:
                if not response.has_redirect_location:
                    return self._read(response)
                url = urljoin(url, response.headers["location"])
        raise WrongAnswerError("redirects in a circle")

    def _read(self, response: httpx.Response) -> Json:
        status = response.status_code
        if status in (401, 403):
            raise WrongAnswerError(f"wants a valid key (HTTP {status})", "check the provider's key", status)
        if not response.is_success:
            raise WrongAnswerError(f"answers HTTP {status}", "check its address, and the provider's key", status)
        data = bytearray()
        for chunk in response.iter_raw():
            data += chunk
            self._time_left()
            if len(data) > _MEGABYTES << 20:
                raise ServerError(f"answers with more than {_MEGABYTES} MB")
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            what = "a web page" if data.lstrip().startswith(b"<") else "something that is not JSON"
            raise WrongAnswerError(f"answers with {what}", "check its address, which often ends in /v1") from None

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise too_slow()
        return left
