"""Deletes Tenon's own instance profiles once nothing has used them for an hour."""

import math
from collections.abc import Iterable

import structlog

from tenon.model.clock import Clock
from tenon.model.errors import AccessDenied
from tenon.model.manifests import NodeClass
from tenon.provider.aws.impatience import NoAnswer
from tenon.provider.classes.profiles import Profiles, bare_name

log = structlog.get_logger()

UNUSED_SECONDS = 3600


class UnusedProfiles:
    """The hour is counted in memory, so it begins again with each leader and covers its forerunner's work."""

    def __init__(self, profiles: Profiles, clock: Clock) -> None:
        self._profiles, self._clock = profiles, clock
        # By name, the first of the sweeps in a row that found no use.
        self._unused_since: dict[str, float] = {}
        self._denied_at = -math.inf

    def sweep(self, classes: Iterable[NodeClass]) -> None:
        if self._clock.monotonic() - self._denied_at < UNUSED_SECONDS:
            return
        wanted = {
            self._profiles.name_for(node_class.role)
            if node_class.role
            else bare_name(node_class.instance_profile)
            for node_class in classes
        }
        try:
            self._sweep(wanted)
        except NoAnswer as error:
            log.debug("unused instance profiles are kept until IAM answers", error=str(error))
        except AccessDenied as error:
            if not error.details.get("awsAction", "").startswith("iam:"):
                raise
            if self._denied_at == -math.inf:
                log.warning("unused instance profiles are not deleted", error=str(error))
            self._denied_at = self._clock.monotonic()

    def _sweep(self, wanted: set[str]) -> None:
        profiles, earlier = self._profiles, self._unused_since
        # A sweep that cannot tell starts the hour again.
        self._unused_since = {}
        unused = [
            profile
            for profile in profiles.owned()
            if not (
                profiles.take_used(profile.name) or profile.name in wanted or profiles.instances_with(profile)
            )
        ]
        now = self._clock.monotonic()
        self._unused_since = {profile.name: earlier.get(profile.name, now) for profile in unused}
        for profile in unused:
            if now - self._unused_since[profile.name] >= UNUSED_SECONDS and profiles.delete_unless_used(
                profile
            ):
                log.info("deleted an unused instance profile", instance_profile=profile.name)
