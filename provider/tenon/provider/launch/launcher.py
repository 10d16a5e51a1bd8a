"""Launches a claim's instances, once: with as many fleets as it takes, and across retries and restarts."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from tenon.model import labels
from tenon.model.clock import Clock
from tenon.model.errors import TenonError, Unavailable
from tenon.model.instances import Claim, Launch
from tenon.provider.classes.profiles import Profiles
from tenon.provider.concurrency import KeyedLock
from tenon.provider.instances.records import Record
from tenon.provider.instances.surplus import rightful
from tenon.provider.launch import failures as meaning
from tenon.provider.launch.attempts import Attempts, AttemptsByName, in_doubt
from tenon.provider.launch.claims import check_claim, replayed
from tenon.provider.launch.fleet import Failure, FleetRequest
from tenon.provider.launch.sender import FleetSender, TokenSpent

# Takes how many instances the name has, and the fleets' turns that are over.
NextRequest = Callable[[int, Collection[str]], FleetRequest | None]

# How long a launch that fell short, or met no answer, is still its caller's to retry.
_RETRY_SECONDS = 600
_MOST_SPENT_TOKENS = 50
_MOST_PASSING_FAULTS = 8


@dataclass(slots=True)
class _Call:
    """The progress of one call for a claim."""

    claim: Claim
    attempts: Attempts
    began: float
    tried: set[str] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)
    passing_faults: int = 0
    spent_tokens: int = 0


class Launcher:
    def __init__(self, clock: Clock, sender: FleetSender, profiles: Profiles) -> None:
        self._clock, self._sender, self._profiles = clock, sender, profiles
        self._inventory, self._settling, self._limits = sender.inventory, sender.settling, sender.limits
        self._names = KeyedLock()
        self.attempts = AttemptsByName(clock, _RETRY_SECONDS + self._settling.seconds)

    def launch(self, claim: Claim, next_request: NextRequest) -> Launch:
        """`next_request` is called only while the name lacks instances."""
        check_claim(claim)
        with self._names.holding(claim.name):
            call, launch = _Call(claim, self.attempts.take(claim.name), self._clock.monotonic()), None
            try:
                launch = self._earlier(call) or self._fill(call, next_request)
                call.attempts.is_closed, call.attempts.is_in_doubt = True, False
                return launch
            except TenonError as error:
                call.attempts.is_in_doubt = isinstance(error, Unavailable)
                raise
            finally:
                self._limits.release(claim.name)
                if launch.shortfall if launch else call.attempts != Attempts():
                    self.attempts.keep(claim.name, call.attempts)

    def _launched(self, call: _Call) -> list[Record]:
        return rightful(self._inventory.named(call.claim.name))

    def _earlier(self, call: _Call) -> Launch | None:
        """The answer, if the name has launched all that it is going to."""
        claim, attempts = call.claim, call.attempts
        if not (records := self._launched(call)):
            attempts.is_filling = attempts.is_closed = False
            return None
        launch = replayed(claim, records)
        if len(records) >= records[0].count or attempts.is_closed:
            return launch
        if attempts.is_filling:
            return None
        newest = max(record.instance.launched_at for record in records)
        if (self._clock.now() - newest).total_seconds() > _RETRY_SECONDS + self._settling.seconds:
            return launch
        # This fleet's answer was never seen. More may be still to show, and the next was perhaps not sent.
        if len(records := self._settled(call)) >= claim.count:
            return replayed(claim, records)
        while attempts.number <= max(record.attempt for record in records):
            attempts.advance()
        if bought := {record.instance.capacity_type for record in records} - {labels.RESERVED}:
            call.tried = {labels.SPOT, *bought}
        return None

    def _settled(self, call: _Call) -> list[Record]:
        """The name's instances, once no more can be still to show."""
        seconds_left = self._settling.seconds_left(call.attempts.doubted_at)
        self._inventory.refresh_name(call.claim.name)
        records = self._launched(call)
        if seconds_left and not (records and len(records) >= records[0].count):
            raise in_doubt(call.claim.name, seconds_left)
        return records

    def _fill(self, call: _Call, next_request: NextRequest) -> Launch:
        claim, error = call.claim, None
        try:
            self._resend(call)
            while (had := len(self._launched(call))) < claim.count:
                if not (request := next_request(had, call.tried)) or not self._send(call, request):
                    break
        except Unavailable:
            raise
        except TenonError as refusal:
            error = refusal
        # A fleet's own errors say more than that nothing is left to try.
        if error is None or (call.failures and error.reason == "NO_CAPACITY"):
            error = meaning.error_of(call.failures)
        if not (records := self._launched(call)):
            raise error
        launch = replayed(claim, records)
        if len(records) < claim.count and (call.failures or error.reason != "NO_CAPACITY"):
            return replace(launch, shortfall=f"{launch.shortfall}: {error}")
        return launch

    def _resend(self, call: _Call) -> None:
        """Get the answer to the last request. Without one, a new request has the same token."""
        attempts, last = call.attempts, call.attempts.unanswered
        # It may never have arrived, and must not launch what is no longer wanted or allowed.
        if last and last.serves(call.claim) and self._limits.resume(call.claim.name, attempts.doubted_at):
            try:
                self._sender.send(call.claim, attempts, last.request)
            except Unavailable:
                raise
            except (TenonError, TokenSpent):
                return  # The new request meets the same, or no longer does.
            attempts.is_filling = True

    def _send(self, call: _Call, request: FleetRequest) -> bool:
        """Return whether to go on with another fleet."""
        try:
            failures = self._sender.send(call.claim, call.attempts, request)
        except TokenSpent:
            return self._pass_spent_token(call, request)
        call.attempts.is_filling = True
        if len(self._launched(call)) >= call.claim.count:
            return False
        if passing := list(filter(meaning.is_passing, failures)):
            self._wait_out(call, request, passing)
            return True
        call.failures += failures
        if not request.has_other_subnet(meaning.full_subnets(request, failures)):
            call.tried.add(request.turn)
        # After any other fault, on-demand would fail alike.
        return not failures or bool(request.shared.reservation) or any(map(meaning.is_shortage, failures))

    def _pass_spent_token(self, call: _Call, request: FleetRequest) -> bool:
        attempts, had = call.attempts, request.launch_tags.had
        # One look does for all of the tokens that were spent before this call.
        if not call.spent_tokens and len(self._settled(call)) > had:
            attempts.is_filling = False
            return self._earlier(call) is None
        if had and not attempts.is_filling:
            return False  # The other process did send the next fleet, so its caller may have had the answer.
        attempts.advance()
        call.spent_tokens += 1
        if call.spent_tokens >= _MOST_SPENT_TOKENS:
            raise in_doubt(call.claim.name, 0)
        return True

    def _wait_out(self, call: _Call, request: FleetRequest, passing: Sequence[Failure]) -> None:
        if call.passing_faults == _MOST_PASSING_FAULTS:
            fault = passing[0]
            raise Unavailable(
                f"ec2:CreateFleet: {fault.code}: {fault.message}",
                reason="" if meaning.is_transient(fault) else "NOT_YET_VISIBLE",
                details={"awsAction": "ec2:CreateFleet", "awsCode": fault.code},
            )
        if any(map(meaning.is_missing_template, passing)):
            self._sender.templates.doubt(request.overrides, known_before=call.began)
        if any(map(meaning.is_missing_profile, passing)) and not call.passing_faults:
            self._profiles.forget()
        self._clock.sleep(min(3, 0.1 * math.pow(2, call.passing_faults)))
        call.passing_faults += 1
