"""What an editor sends, in pi's terms."""

import base64
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import RequestError, schema

from reconciler.bridge.messages import Image
from reconciler.pi.sessions_format import Json
from reconciler.system.errors import Notice
from reconciler.system.wording import fenced


def invalid(message: str) -> RequestError:
    return RequestError(RequestError.invalid_params().code, message)


def read_prompt(blocks: Sequence[Any]) -> tuple[str, list[Image]]:
    """Editors split a sentence around the files that it mentions. Their names stay in it, and their contents follow."""
    words: list[str] = []
    context: list[str] = []
    images: list[Image] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                images.append(_image(block.data, block.mime_type))
            case schema.ResourceContentBlock():
                words.append(_place(block.uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words.append(_place(resource.uri))
                context.append(f"Contents of {_place(resource.uri)}:\n{fenced(resource.text)}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                words.append(_place(blob.uri))
                if blob.mime_type and blob.mime_type.startswith("image/"):
                    images.append(_image(blob.blob, blob.mime_type))
                else:
                    context.append(f"{_place(blob.uri)} is binary, and its contents are not attached.")
            case _:
                raise invalid(f"pi cannot take {block.type} in a prompt")
    sentence = ""
    for part in words:
        if sentence[-1:].strip() and part[:1].strip():  # neither side has a space at the join
            sentence += " "
        sentence += part
    if not sentence.strip() and not images:
        raise invalid("the prompt is empty")
    return "\n\n".join([sentence, *context]), images


def read_mcp_servers(servers: Sequence[Any] | None) -> tuple[dict[str, Json], list[Notice]]:
    """Entries as in pi's mcp.json, and a warning for each server that it cannot reach."""
    entries: dict[str, Json] = {}
    warnings: list[Notice] = []
    for server in servers or ():
        name = re.sub(r"[^A-Za-z0-9_-]", "_", server.name) or "server"
        while name in entries:
            name += "_"
        if isinstance(server, schema.McpServerStdio):
            entries[name] = {"command": server.command, "args": server.args, "env": _literal(server.env)}
        elif isinstance(server, schema.HttpMcpServer):
            entries[name] = {"url": server.url, "headers": _literal(server.headers)}
        else:
            warnings.append(Notice("no-mcp", f"the MCP server {server.name} is not used: pi has no {server.type}"))
    return entries, warnings


def _literal(pairs: Sequence[schema.EnvVariable | schema.HttpHeader]) -> dict[str, str]:
    """pi would expand `$NAME` in a value, and run one that begins with `!`."""
    return {pair.name: re.sub(r"\$|^!", r"$\g<0>", pair.value) for pair in pairs}


def _place(uri: str) -> str:
    if not uri.startswith("file://"):
        return uri
    file, mark, lines = uri.partition("#")
    return unquote(urlsplit(file).path) + mark + lines


def _image(data: str, mime_type: str) -> Image:
    try:
        return Image(base64.b64decode(data), mime_type)
    except ValueError:
        raise invalid("an image is not valid base64") from None
