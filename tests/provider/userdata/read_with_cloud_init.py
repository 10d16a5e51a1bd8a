"""Prints, as JSON, the parts that cloud-init's parser finds in each user data of a JSON list on stdin."""

import base64
import json
import sys

from cloudinit import handlers, helpers, user_data


def parts_of(text):
    parts = []

    def keep(_, filename, payload, headers):
        body = payload if isinstance(payload, bytes) else payload.encode(errors="surrogateescape")
        parts.append([filename, headers["Content-Type"], base64.b64encode(body).decode()])

    processor = user_data.UserDataProcessor(helpers.Paths({"cloud_dir": sys.argv[1]}))
    handlers.walk(processor.process(text.encode()), keep, None)
    return parts


print(json.dumps([parts_of(text) for text in json.load(sys.stdin)]))
