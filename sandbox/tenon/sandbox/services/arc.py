"""Application Recovery Controller's zonal shifts, for the sandbox's one cluster."""

import re
import uuid
from collections.abc import Callable
from datetime import timedelta

from tenon.sandbox import seed
from tenon.sandbox.service import AwsError, Record, TimeSource, action
from tenon.sandbox.services.eks import CLUSTER_ARN

LONGEST_SHIFT = timedelta(days=3)
_EXPIRES_IN = re.compile(r"([1-9][0-9]{0,3})([mh])")


class Arc:
    def __init__(self, clock: TimeSource, is_enabled: Callable[[], bool]) -> None:
        self._clock, self._is_enabled = clock, is_enabled
        self._shift: Record | None = None
        self._autoshift: Record | None = None

    def shift(self, zone_id: str, length: timedelta | None) -> Record:
        """With no length, it is an autoshift, which only AWS can start."""
        self._check(CLUSTER_ARN)
        if zone_id not in seed.ZONE_IDS.values():
            raise AwsError("ValidationException", f"{zone_id} is not the id of a zone of this region.")
        began = {"awayFrom": zone_id, "startTime": self._clock.now()}
        if length is None:
            self._autoshift = began
            return began
        if not timedelta() < length <= LONGEST_SHIFT:
            raise AwsError("ValidationException", "A zonal shift must expire within 72 hours.")
        if self._active():
            raise AwsError("ConflictException", "The resource already has a zonal shift.", 409)
        self._shift = began | {
            "zonalShiftId": str(uuid.uuid4()),
            "resourceIdentifier": CLUSTER_ARN,
            "expiryTime": self._clock.now() + length,
            "shiftType": "ZONAL_SHIFT",
        }
        return self._shift

    def end_all(self) -> None:
        self._shift = self._autoshift = None

    @action
    def get_managed_resource(self, params: Record) -> Record:
        self._check(params["resourceIdentifier"])
        shift, autoshift = self._active(), self._autoshift
        return {
            "arn": CLUSTER_ARN,
            "name": seed.CLUSTER,
            "appliedWeights": {
                zone_id: float(zone_id != (shift or autoshift or {}).get("awayFrom"))
                for zone_id in map(seed.ZONE_IDS.__getitem__, seed.ZONES)
            },
            "zonalShifts": [shift | {"appliedStatus": "APPLIED"}] if shift else [],
            # A customer's own shift takes precedence.
            "autoshifts": [autoshift | {"appliedStatus": "NOT_APPLIED" if shift else "APPLIED"}]
            if autoshift
            else [],
        }

    @action
    def start_zonal_shift(self, params: Record) -> Record:
        self._check(params["resourceIdentifier"])
        if not (given := _EXPIRES_IN.fullmatch(params["expiresIn"])):
            raise AwsError("ValidationException", "expiresIn must be like 30m or 2h.")
        length = timedelta(minutes=int(given[1]) * (60 if given[2] == "h" else 1))
        return self.shift(params["awayFrom"], length) | {"status": "ACTIVE", "comment": params["comment"]}

    @action
    def cancel_zonal_shift(self, params: Record) -> Record:
        if not (shift := self._active()) or shift["zonalShiftId"] != params["zonalShiftId"]:
            raise AwsError("ResourceNotFoundException", "No active zonal shift has this id.", 404)
        self._shift = None
        return shift | {"status": "CANCELED"}

    def _active(self) -> Record | None:
        return self._shift if self._shift and self._shift["expiryTime"] > self._clock.now() else None

    def _check(self, arn: str) -> None:
        if arn != CLUSTER_ARN or not self._is_enabled():
            raise AwsError(
                "ResourceNotFoundException", "The resource is not registered for zonal shift.", 404
            )
