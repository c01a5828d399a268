"""Messages that no client library would send."""

import json
import re
import subprocess
from typing import Any

from support import BINARY


def framed(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def message(**fields: object) -> bytes:
    return framed(json.dumps({"jsonrpc": "2.0", **fields}).encode())


def serve(*messages: bytes) -> tuple[int, list[Any]]:
    done = subprocess.run([BINARY, "lsp"], input=b"".join(messages), stdout=subprocess.PIPE, check=False)
    return done.returncode, [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", done.stdout)[1:]]


def test_malformed_messages_do_not_stop_the_server() -> None:
    status, replies = serve(
        message(id=1, method="textDocument/hover"),
        message(id=2, method="initialize", params={"capabilities": {}}),
        framed(b"{not json"),
        framed(b"\xff\xfe"),
        framed(b"[]"),
        message(method="textDocument/didOpen", params={"textDocument": 1}),
        message(id=3, method="textDocument/hover", params={"position": "here"}),
        message(id=4, method="absent"),
        message(id=5, method="shutdown"),
        message(method="exit"),
    )
    assert status == 0
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        (1, -32002),
        (2, None),
        (3, -32602),
        (4, -32601),
        (5, None),
    ]


def test_the_server_ends_when_the_editor_dies() -> None:
    status, _ = serve(message(id=1, method="initialize", params={}), b"Content-Length: 9999\r\n\r\n{")
    assert status == 1
