"""The server's own manifests, which follow their files."""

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
    "tenon_manifests_valid", "0 while the manifest files are faulty and an earlier version is in use"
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
        self._take(read_manifests([*self._piped, *files]))

    def _take(self, given: Manifests) -> None:
        # As the files have them, without the defaults.
        self.given = given
        self.current = with_defaults(self.given, self.defaults)
        VALID.set(1)
        for warning in warnings_about(self.current):
            log.warning(warning)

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
            self._take(self._checked_edit(seen))
        except InvalidInput as error:
            VALID.set(0)
            log.error("the manifests changed and are faulty; keeping the last good ones", error=str(error))
            return
        log.info("reloaded the manifests", pools=len(self.current.pools), classes=len(self.current.classes))

    def _checked_edit(self, seen: list[File] | str) -> Manifests:
        if isinstance(seen, str):
            raise InvalidInput(seen)
        given = read_manifests([*self._piped, *seen])
        # A failed render or a full disk leaves an empty file, which is valid YAML.
        if self.given.pools and not given.pools:
            raise InvalidInput("no NodePool is left; restart the server if that is meant")
        classes = with_defaults(given, self.defaults).classes
        for name, pool in given.pools.items():
            old = self.current.pools.get(name)
            if pool.node_class not in classes and old and old.node_class in self.current.classes:
                problem = f"no EC2NodeClass is named {pool.node_class!r}"
                raise InvalidInput(
                    problem, obj=f"NodePool/{name}", field="spec.template.spec.nodeClassRef.name"
                )
        return given
