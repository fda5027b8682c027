# SPDX-License-Identifier: MIT
"""What `sbxctl mcp` does to fit a result to a client."""
import base64
import json
import re

import pytest

from support.mcp import Server
from support.network import WebServer

pytestmark = pytest.mark.native

SHOWN_MAX = 24000
IMAGE_MAX = 3750000


def fitting(result):
    """Asserts that each form of RESULT is within the limit, and returns its text."""
    for form in (result["content"][0]["text"], result.get("structuredContent")):
        assert len(json.dumps(form, ensure_ascii=False, separators=",:").encode()) <= SHOWN_MAX
    return result["content"][0]["text"]


def test_long_output_keeps_its_start_and_its_end(sbx):
    for number in range(60):
        sbx.write(f"secret-{'x' * 200}-{number}")
    server = Server(sbx, "-p", sbx.policy({"fs": {"deny_read": ["secret*"]}}))
    for filler in ("seq 60000", "head -c 311000 /dev/zero", "yes é | head -c 311001"):
        both = f"f() {{ echo start; {filler}; echo end; }}; f; f >&2"
        result = server.result("run_command", command=both)
        assert len(fitting(result)) > 3000
        for stream in ("stdout", "stderr"):
            text = result["structuredContent"][stream]
            head, count, tail = re.split(r"\n\[(\d+) bytes are left out here\]\n", text)
            assert head.startswith("start\n") and tail.endswith("end\n") and int(count) > 290000
            assert "\ufffd" not in text

    assert "left out" not in server.call("run_command", command="seq 4000; echo short >&2")
    result = server.result("run_command", command="seq 60000; cat secret*")
    assert fitting(result).endswith("ask the user to change the policy.\n")
    data = result["structuredContent"]
    assert data["denials"] and data["left_out"]["denials"] > 0


def test_long_files_lists_and_pages_fit(sbx, closing):
    content = "".join(f'{number} "é"\x01\n' for number in range(8000))
    sbx.write("long", content)
    web = closing(WebServer())
    web.pages["/long"] = content
    server = Server(sbx, "-p", sbx.policy({"net": {"http": [f"GET localhost:{web.port}/long"]}}))
    pieces, offsets = [], [0]
    while offsets:
        text = fitting(server.result("file_read", path="long", offset=int(offsets[0])))
        piece, *offsets = re.split(r"\n\[the file goes on at offset (\d+)\]", text)
        pieces.append(piece)
    assert len(pieces) > 1 and "".join(pieces) == content

    found = fitting(server.result("file_grep", pattern="é"))
    assert found.endswith("\x01\n[there are more: ask for less]\n")
    page = fitting(server.result("http_request", url=f"http://localhost:{web.port}/long"))
    assert content[:9000] in page and page.endswith("[the rest of the body is left out]")


def test_an_image_comes_as_an_image(sbx):
    server = Server(sbx)
    for start, kind in (
        (b"\x89PNG\r\n\x1a\n", "png"),
        (b"\xff\xd8\xff\xe0", "jpeg"),
        (b"GIF89a", "gif"),
        (b"RIFF\0\0\0\0WEBP", "webp"),
    ):
        data = start + bytes(range(256)) * 400
        sbx.write("picture", data)
        image = server.result("file_read", path="picture")["content"][1]
        assert (image["type"], image["mimeType"]) == ("image", f"image/{kind}")
        assert base64.b64decode(image["data"]) == data
    sbx.write("picture", data.ljust(IMAGE_MAX + 1))
    assert "make a smaller copy" in server.call("file_read", True, path="picture")
    sbx.write("note.gif", "GIF89a is a format")
    assert server.call("file_read", path="note.gif") == "GIF89a is a format"
    sbx.write("other", b"\xff\0")
    assert "not UTF-8" in server.call("file_read", path="other")
