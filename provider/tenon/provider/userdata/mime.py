"""The multipart user data that cloud-init and nodeadm both read."""

import base64
import email
import re
from collections.abc import Sequence
from email.message import Message
from typing import NamedTuple

from tenon.provider.userdata.node import Unmergeable

SHELL_SCRIPT = "text/x-shellscript"
NODE_CONFIG = "application/node.eks.aws"

_IS_MIME = re.compile(r"(MIME-Version|Content-Type):", re.IGNORECASE)
_IS_NODE_CONFIG = re.compile(
    r"""(^|[{,])\s{0,80}["']?(apiVersion["']?: *["']?node\.eks\.aws|kind["']?: *["']?NodeConfig)""",
    re.MULTILINE,
)
# cloud-init's formats, by how they begin.
_OPENINGS = {
    "#!": SHELL_SCRIPT,
    "#cloud-config-archive": "text/cloud-config-archive",
    "#cloud-config": "text/cloud-config",
    "#cloud-boothook": "text/cloud-boothook",
    "#include-once": "text/x-include-once-url",
    "#include": "text/x-include-url",
    "#part-handler": "text/part-handler",
    "## template: jinja": "text/jinja2",
}


class Part(NamedTuple):
    content_type: str
    body: bytes
    # How cloud-init is to merge it with other parts.
    merge_type: str = ""

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


def read_parts(user_data: str) -> list[Part]:
    # A carriage return would become part of a script's interpreter's name.
    text = user_data.replace("\r\n", "\n").lstrip("\ufeff")
    if not text.strip():
        return []
    if not _IS_MIME.match(text.lstrip()):
        return [_bare_part(text)]
    try:
        entities = list(email.message_from_bytes(text.lstrip().encode()).walk())
    except RecursionError:
        raise Unmergeable("its MIME parts are nested too deeply") from None
    parts = [_mime_part(entity) for entity in entities if not entity.is_multipart()]
    for entity in entities:
        # Decoding adds defects, so this comes second. cloud-init does without a closing boundary.
        for name in (type(defect).__name__ for defect in entity.defects):
            if name != "CloseBoundaryNotFoundDefect":
                words = re.sub(r"(?<=.)([A-Z])", r" \1", name.removesuffix("Defect")).lower()
                raise Unmergeable(f"begins as MIME, but is not valid MIME: {words}")
    if "Content-Type" not in entities[0]:
        raise Unmergeable("begins as MIME, but has no Content-Type before its first empty line")
    return parts


def _bare_part(text: str) -> Part:
    for opening, content_type in _OPENINGS.items():
        if text.lstrip().startswith(opening):
            return Part(content_type, text.lstrip().encode())
    if _IS_NODE_CONFIG.search(text):
        return Part(NODE_CONFIG, text.encode())
    # cloud-init runs no script that does not name its interpreter.
    return Part(SHELL_SCRIPT, b"#!/bin/bash\n" + text.encode())


def _mime_part(entity: Message) -> Part:
    # The file name is dropped: cloud-init runs scripts in order of name, and these must come first.
    body = entity.get_payload(decode=True)
    assert isinstance(body, bytes)
    merge_type = " ".join(str(entity.get("Merge-Type") or entity.get("X-Merge-Type", "")).split())
    return Part(" ".join(entity.get_content_type().split()), body, merge_type)


def write_parts(parts: Sequence[Part]) -> str:
    entities = [_entity(part) for part in parts]
    boundary = "//"
    while any(f"--{boundary}" in entity for entity in entities):
        boundary = f"//{int(boundary[2:] or 0) + 1}"
    head = f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{boundary}"\n\n'
    return head + "".join(f"--{boundary}\n{entity}\n" for entity in entities) + f"--{boundary}--\n"


def _entity(part: Part) -> str:
    head = f"Content-Type: {part.content_type}\n"
    if part.merge_type:
        head += f"Merge-Type: {part.merge_type}\n"
    if _is_sent_as_text(part):
        return f"{head}\n{part.text}"
    return f"{head}Content-Transfer-Encoding: base64\n\n{base64.encodebytes(part.body).decode()}"


def _is_sent_as_text(part: Part) -> bool:
    # cloud-init garbles other than ASCII in a part that is not encoded. nodeadm reads UTF-8 as it is, and
    # older releases of it read nothing else.
    if part.content_type == NODE_CONFIG:
        return part.text.encode() == part.body
    return part.body.isascii() and not re.search(b"[\0\r]", part.body)
