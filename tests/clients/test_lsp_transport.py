"""Messages that no client library would send."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

from support import BINARY


def framed(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def message(**fields: object) -> bytes:
    return framed(json.dumps({"jsonrpc": "2.0", **fields}).encode())


def serve(*messages: bytes) -> tuple[int, list[Any]]:
    command = [str(BINARY), "lsp", "--stdio", "--clientProcessId=1"]
    done = subprocess.run(command, input=b"".join(messages), stdout=subprocess.PIPE, check=False)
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


def asked_of(path: Path, capabilities: object) -> list[Any]:
    """The answers to initialize, and to a code action and a hover on the first line, which has a byte-order mark."""
    document, at = {"uri": path.as_uri()}, {"line": 0, "character": 36}
    text = "\ufeffvoid f() { cudaStream_t s; cudaStreamCreate(&s); }\n"
    path.write_text(text)
    action = {"textDocument": document, "range": {"start": at, "end": at}, "context": {"diagnostics": []}}
    item = {**document, "languageId": "", "version": 1, "text": text}
    _, replies = serve(
        message(id=1, method="initialize", params={"capabilities": capabilities}),
        message(method="textDocument/didOpen", params={"textDocument": item}),
        message(id=2, method="textDocument/codeAction", params=action),
        message(id=3, method="textDocument/hover", params={"textDocument": document, "position": at}),
    )
    return [reply["result"] for reply in replies if "id" in reply]


def test_a_client_gets_only_what_it_declared(root: Path) -> None:
    started, actions, hover = asked_of(root / "a.cu", {})
    assert (started["capabilities"]["codeActionProvider"], actions) == (False, [])
    assert hover["contents"]["kind"] == "plaintext"


def test_a_byte_order_mark_counts_as_a_column(root: Path) -> None:
    literals = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix"]}}}
    _, (suppress,), hover = asked_of(root / "a.cu", {"textDocument": {"codeAction": literals}})
    assert hover["range"]["start"] == {"line": 0, "character": 28}
    assert [edit["range"]["start"]["character"] for (edit,) in suppress["edit"]["changes"].values()] == [1]
