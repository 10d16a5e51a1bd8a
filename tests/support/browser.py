"""Debian's Chromium, driven through the DevTools protocol on a pipe. It can reach no host."""

import base64
import itertools
import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import require

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox refuses root, and it opens only the tests' own files.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--disable-breakpad",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


class Browser:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder
        self._numbers, self._unread, self._events, self._session = itertools.count(1), b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._read()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def _read(self):
        while b"\0" not in self._unread:
            piece = self._process.stdout.read1(1 << 20)
            assert piece, f"Chromium has ended: {(self._folder / 'log').read_text()[-2000:]}"
            self._unread += piece
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event["method"] in methods]

    def open(self, html):
        file = self._folder / f"{next(self._numbers)}.html"
        file.write_text(html, encoding="utf-8")
        self._url, self._events = file.as_uri(), []
        self.call("Page.navigate", url=self._url)
        while not self._seen("Page.loadEventFired"):
            self._read()

    def look(self, width, scheme="light"):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def screenshot(self, most_height=4000):
        width, height = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": min(height, most_height), "scale": 1}
        return base64.b64decode(
            self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"]
        )

    @property
    def complaints(self):
        """The open page's console, refusals of its security policy included, and its further requests."""
        console = self._seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        urls = (sent["request"]["url"] for sent in self._seen("Network.requestWillBeSent"))
        return [*console, *(url for url in urls if url != self._url)]


@contextmanager
def chromium():
    require("chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, open(f"{home}/log", "w") as log:
        # The protocol's pipes are descriptors 3 and 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2'
        with subprocess.Popen(
            ["sh", "-c", script, "sh", *_FLAGS, f"--user-data-dir={home}/profile"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"HOME": home},
            start_new_session=True,
        ) as process:
            try:
                yield Browser(process, Path(home))
            finally:
                os.killpg(process.pid, signal.SIGKILL)
