"""The server's own manifests, which follow their files and perhaps the cluster's objects."""

import threading
from collections.abc import Sequence

import structlog
from prometheus_client import Gauge

from tenon.model import deadlines
from tenon.model.errors import InvalidInput
from tenon.model.manifests import Manifests
from tenon.server.inputs.files import File, is_stream, read_files
from tenon.server.inputs.manifests import inline_manifests, read_manifests, warnings_about

log = structlog.get_logger()

VALID = Gauge(
    "tenon_manifests_valid", "0 while a manifest file or a watched object is faulty, and so is not in use"
)


def with_defaults(manifests: Manifests, defaults: Manifests) -> Manifests:
    """`defaults` serve where there is no pool, and their class serves any pool that names it."""
    if not manifests.pools:
        return defaults.overlaid(manifests)
    named = {pool.node_class for pool in manifests.pools.values()}
    return Manifests.of(*(found for name, found in defaults.classes.items() if name in named)).overlaid(
        manifests
    )


class ManifestStore:
    def __init__(self, paths: Sequence[str], defaults: Manifests) -> None:
        self._paths, self.defaults = [path for path in paths if not is_stream(path)], defaults
        self._piped = read_files(filter(is_stream, paths))
        files = read_files(self._paths)
        # The files' content, or why it could not be read.
        self._tried: list[File] | str = files
        self._last_seen: list[File] | str = files
        self._files, self._live = read_manifests([*self._piped, *files]), Manifests()
        self._are_files_valid = self._is_live_valid = True
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._combine()

    def take_live(self, live: Manifests, *, is_valid: bool) -> None:
        has_changed, self._is_live_valid = live != self._live, is_valid
        if has_changed:
            self._live = live
            self._combine()
            log.info("read the cluster's manifests", pools=len(live.pools), classes=len(live.classes))
        self._show_validity()

    def _combine(self) -> None:
        with self._lock:
            # Without the defaults. A file stands in for the cluster's object of its kind and name.
            self.given = self._live.overlaid(self._files)
            self.current = with_defaults(self.given, self.defaults)
            warnings = warnings_about(self.current)
            for warning in warnings:
                if warning not in self._warned:
                    log.warning(warning)
            self._warned = set(warnings)
        self._show_validity()

    def _show_validity(self) -> None:
        VALID.set(self._are_files_valid and self._is_live_valid)

    def overlaid(self, inline: Manifests) -> Manifests:
        """The manifests for one call."""
        return with_defaults(self.current.overlaid(inline), self.defaults)

    def for_request(self, text: str) -> Manifests:
        if not text:
            return self.current
        deadlines.check()  # Parsing is slow, so it counts against the limit on calls.
        return self.overlaid(inline_manifests(text))

    def reload(self) -> None:
        try:
            seen: list[File] | str = read_files(self._paths)
        except InvalidInput as error:
            seen = str(error)
        # A file that is being written can be valid and incomplete, so a change must hold for two looks.
        steady, self._last_seen = seen == self._last_seen, seen
        if not steady or seen == self._tried:
            return
        self._tried = seen
        try:
            self._files, self._are_files_valid = self._checked_edit(seen), True
        except InvalidInput as error:
            self._are_files_valid = False
            self._show_validity()
            log.error("the manifests changed and are faulty; keeping the last good ones", error=str(error))
            return
        self._combine()
        log.info("reloaded the manifests", pools=len(self.current.pools), classes=len(self.current.classes))

    def _checked_edit(self, seen: list[File] | str) -> Manifests:
        if isinstance(seen, str):
            raise InvalidInput(seen)
        given = read_manifests([*self._piped, *seen])
        # A failed render or a full disk leaves an empty file, which is valid YAML.
        if self._files.pools and not given.pools:
            raise InvalidInput("no NodePool is left; restart the server if that is meant")
        classes = with_defaults(self._live.overlaid(given), self.defaults).classes
        for name, pool in given.pools.items():
            old = self.current.pools.get(name)
            if pool.node_class not in classes and old and old.node_class in self.current.classes:
                problem = f"no EC2NodeClass is named {pool.node_class!r}"
                raise InvalidInput(
                    problem, obj=f"NodePool/{name}", field="spec.template.spec.nodeClassRef.name"
                )
        return given
