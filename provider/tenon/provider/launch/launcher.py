"""Launches a claim's instances, once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from tenon.model import labels
from tenon.model.clock import Clock
from tenon.model.errors import AwsRefused, NoCapacity, TenonError, Unavailable
from tenon.model.instances import Claim, Launch
from tenon.provider.aws import errors
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.unavailable import UnavailableOfferings
from tenon.provider.concurrency import KeyedLock
from tenon.provider.instances.inventory import Inventory
from tenon.provider.instances.records import Records
from tenon.provider.instances.surplus import rightful
from tenon.provider.launch import fleet
from tenon.provider.launch.attempts import Attempts, AttemptsByName, Unanswered, in_doubt
from tenon.provider.launch.claims import check_claim, replayed
from tenon.provider.launch.fleet import Failure, FleetRequest, Outcome
from tenon.provider.launch.limits import Limits
from tenon.provider.launch.templates import Templates

_MISMATCH = "IdempotentParameterMismatch"
_MOST_SPENT_TOKENS = 50


class _NotYetVisible(Unavailable):
    """A template or an instance profile is too new for EC2, or has vanished."""

    reason = "NOT_YET_VISIBLE"


class Launcher:
    def __init__(
        self,
        clients: Clients,
        clock: Clock,
        settle_seconds: float,
        *,
        inventory: Inventory,
        records: Records,
        templates: Templates,
        limits: Limits,
        unavailable: UnavailableOfferings,
    ) -> None:
        self._clients, self._clock, self._settle_seconds = clients, clock, settle_seconds
        self._inventory, self._records, self._templates = inventory, records, templates
        self._limits, self._unavailable = limits, unavailable
        self._names, self._attempts = KeyedLock(), AttemptsByName()
        # How long a launch whose outcome is unknown keeps its request, and its room under the pool's limits.
        self._patience = max(60, 2 * settle_seconds)

    def launch(self, claim: Claim, fleet_requests: Iterable[FleetRequest]) -> Launch:
        """`fleet_requests` is read only if the name has not launched, and only until one of them does."""
        check_claim(claim)
        with self._names.holding(claim.name):
            attempts, launch = self._attempts.of(claim.name), None
            try:
                launch = self._earlier(claim, attempts) or self._resend(claim, attempts)
                return (launch := launch or self._first_of(claim, attempts, fleet_requests))
            finally:
                unknown = attempts.unanswered is not None or attempts.doubted_since is not None
                self._limits.release(claim.name, self._patience if unknown and not launch else 0)
                if (launch and not launch.shortfall) or attempts == Attempts():
                    self._attempts.forget(claim.name)

    def _earlier(self, claim: Claim, attempts: Attempts) -> Launch | None:
        records = rightful(self._inventory.named(claim.name))
        if records and len(records) < records[0].count and not attempts.answered:
            # Either the fleet fell short, or the rest of it is still to show.
            age = (self._clock.now() - records[0].instance.launched_at).total_seconds()
            self._inventory.refresh_name(claim.name)
            records = rightful(self._inventory.named(claim.name))
            if len(records) < records[0].count and age < self._settle_seconds:
                raise in_doubt(claim.name, self._settle_seconds - age)
        return replayed(claim, records) if records else None

    def _resend(self, claim: Claim, attempts: Attempts) -> Launch | None:
        """None leaves it to a fresh request under the same token, which cannot launch twice either."""
        last = attempts.unanswered
        # The request may never have arrived, and must not launch what is no longer wanted or allowed.
        if not last or not last.serves(claim) or self._clock.monotonic() - last.sent_at > self._patience:
            return None
        try:
            result = self._place(claim, attempts, last.fleet_request)
        except AwsRefused:
            return None
        return result if isinstance(result, Launch) else None

    def _first_of(self, claim: Claim, attempts: Attempts, fleet_requests: Iterable[FleetRequest]) -> Launch:
        failures: list[Failure] = []
        for fleet_request in fleet_requests:
            try:
                result = self._place(claim, attempts, fleet_request)
            except AwsRefused as error:
                if error.code not in errors.NO_CAPACITY:
                    raise
                # Nothing says that this token has no fleet, so the next request uses it too.
                result = [Failure(error.code, str(error), None)]
                if fleet_request.capacity_type == labels.SPOT:
                    self._unavailable.mark_capacity_type(labels.SPOT)
            if isinstance(result, Launch):
                return result
            failures += result
            if result and not any(failure.code in errors.NO_CAPACITY for failure in result):
                break  # On-demand would fail alike, or would cost more for a passing fault.
        raise _error_of(failures)

    def _place(
        self, claim: Claim, attempts: Attempts, fleet_request: FleetRequest
    ) -> Launch | Sequence[Failure]:
        began = self._clock.monotonic()
        retrying = Retrying(
            retry=retry_if_exception_type(_NotYetVisible),
            wait=wait_exponential(multiplier=0.1, max=3),
            stop=stop_after_attempt(9),
            sleep=self._clock.sleep,
            before_sleep=lambda _: self._templates.doubt(fleet_request.overrides, known_before=began),
            reraise=True,
        )
        return retrying(self._place_once, claim, attempts, fleet_request)

    def _place_once(
        self, claim: Claim, attempts: Attempts, fleet_request: FleetRequest
    ) -> Launch | Sequence[Failure]:
        fleet_request.tags()  # Refuses too many before anything is made.
        self._templates.ensure(list(fleet_request.overrides))
        for _ in range(_MOST_SPENT_TOKENS):
            fleet_request = replace(
                fleet_request, launch_tags=replace(fleet_request.launch_tags, attempt=attempts.number)
            )
            if outcome := self._send(claim, attempts, fleet_request):
                return self._take_in(claim, attempts, fleet_request, outcome)
            if launch := self._settle(claim, attempts):
                return launch
        raise in_doubt(claim.name, 0)

    def _send(self, claim: Claim, attempts: Attempts, fleet_request: FleetRequest) -> Outcome | None:
        """None if the token has been spent on another request."""
        token = attempts.token(fleet_request.shared.cluster.name, claim.name)
        try:
            outcome = fleet.send(self._clients, fleet_request, token)
        except AwsRefused as error:
            attempts.unanswered = None
            if error.code == _MISMATCH:
                return None
            attempts.doubted_since = None  # botocore may have sent it twice, and lost the first answer.
            raise _NotYetVisible(str(error)) if _is_lag(error.code, str(error)) else error from None
        except Unavailable:
            attempts.unanswered = Unanswered(fleet_request, claim, self._clock.monotonic())
            attempts.doubted_since = None
            raise
        attempts.unanswered = None
        return outcome

    def _settle(self, claim: Claim, attempts: Attempts) -> Launch | None:
        """Find what a spent token launched, or move past it once that has had time to show."""
        now = self._clock.monotonic()
        if attempts.doubted_since is None:
            attempts.doubted_since = now
        self._inventory.refresh_name(claim.name)
        if launch := self._earlier(claim, attempts):
            return launch
        if (seconds_left := attempts.doubted_since + self._settle_seconds - now) > 0:
            raise in_doubt(claim.name, seconds_left)
        attempts.number += 1
        return None

    def _take_in(
        self, claim: Claim, attempts: Attempts, fleet_request: FleetRequest, outcome: Outcome
    ) -> Launch | Sequence[Failure]:
        fleet.remember_shortages(fleet_request, outcome, self._unavailable)
        if not outcome.launched:
            attempts.number += 1
            if lagging := next(
                (failure for failure in outcome.failures if _is_lag(failure.code, failure.message)), None
            ):
                raise _NotYetVisible(f"ec2:CreateFleet: {lagging.code}: {lagging.message}")
            return outcome.failures
        attempts.answered = True
        self._inventory.add(
            self._records.build(
                fleet_request.launch_tags,
                launched.pool,
                launched.image_id,
                id=launched.instance_id,
                state="pending",
                launched_at=self._clock.now(),
                subnet_id=launched.subnet_id,
                security_group_ids=frozenset(fleet_request.shared.security_groups),
            )
            for launched in outcome.launched
            if launched.pool.zone and not self._inventory.known(launched.instance_id)
        )
        if unplaced := [launched.instance_id for launched in outcome.launched if not launched.pool.zone]:
            # Stand-ins for EC2 may leave the zone out of their answer.
            self._inventory.refresh_ids(unplaced)
        records = rightful(self._inventory.named(claim.name))
        if not records:
            raise in_doubt(claim.name, self._settle_seconds)
        launch = replayed(claim, records)
        if launch.shortfall and outcome.failures:
            return replace(launch, shortfall=f"{launch.shortfall}: {_error_of(outcome.failures)}")
        return launch


def _is_lag(code: str, message: str) -> bool:
    return code in errors.TEMPLATE_MISSING or (
        code == "InvalidParameterValue" and "iamInstanceProfile" in message
    )


def _error_of(failures: Sequence[Failure]) -> TenonError:
    if other := next((failure for failure in failures if failure.code not in errors.NO_CAPACITY), None):
        return errors.error_for("ec2:CreateFleet", other.code, other.message)
    counts = Counter(failure.code for failure in failures)
    told = ", ".join(f"{code} in {count} of the pools tried" for code, count in counts.most_common())
    if vague := next((failure for failure in failures if failure.code in errors.UNSUPPORTED), None):
        told += f"; {vague.message}"
    if errors.NO_SPOT_ROLE in counts:
        told += "; run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`"
    details = {"awsCode": counts.most_common(1)[0][0]} if counts else {}
    return NoCapacity(f"EC2 has no capacity for this claim: {told or 'it gave no reason'}", details=details)
