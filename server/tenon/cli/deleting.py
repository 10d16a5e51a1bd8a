"""How `tenon instances delete` ends instances: drained by the server or by the command, or at once."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC

from tenon.cli.output import printable, warn
from tenon.controllers.disruption.deletions.checks import CannotDrain
from tenon.controllers.disruption.deletions.local import LocalDeletions
from tenon.controllers.disruption.deletions.progress import Progress
from tenon.controllers.nodes.own_cluster import ApiServer
from tenon.kube.client import KubeClient
from tenon.model.clock import Clock
from tenon.model.errors import NotConfigured, NotFound, TenonError, Unavailable
from tenon.model.instances import MOST_INSTANCES, Instance, instance_id_of
from tenon.server.options.remote import RemoteOptions
from tenon.server.rpc.client import NOT_SERVED, connected
from tenon.v1 import cloud_provider_pb2 as pb
from tenon.v1.cloud_provider_pb2_grpc import CloudProviderServiceStub

_CALL_SECONDS = 120
# Each poll lists the pods of each Node.
_NODES_A_SECOND = 20
_OR_FORCE = "or give --force to terminate without a drain"

Poll = Callable[[Collection[str]], list[Progress]]


@dataclass(frozen=True)
class Deleter:
    remote: RemoteOptions
    clock: Clock

    def terminate(self, provider_ids: Collection[str]) -> None:
        for provider_id in provider_ids:
            self._delete(provider_id)
            print(f"{provider_id} is terminating", flush=True)

    def drain(
        self,
        provider_ids: Collection[str],
        known: Sequence[pb.Instance],
        kube: KubeClient | None,
        seconds: int,
    ) -> None:
        """Only where nobody has Kubernetes access are the instances terminated undrained."""
        try:
            first = self._poll_server(provider_ids)
        except TenonError as error:
            if error.reason not in (NotConfigured.reason, CannotDrain.reason, NOT_SERVED):
                raise
            refusal = error
        else:
            self._follow(self._poll_server, first, seconds, "the server goes on draining")
            return
        if kube:
            instances = {message.provider_id: _instance_from(message) for message in known}
            self._drain_here(provider_ids, instances, kube, ApiServer.from_details(refusal.details), seconds)
        elif refusal.reason == NotConfigured.reason:
            warn(["not draining, since the server has no Kubernetes access and no --kubeconfig is given"])
            self.terminate(provider_ids)
        else:
            raise CannotDrain(
                f"the server cannot drain: {refusal}. Mend that, give --kubeconfig, {_OR_FORCE}"
            )

    def _drain_here(
        self,
        provider_ids: Collection[str],
        instances: Mapping[str, Instance],
        kube: KubeClient,
        api_server: ApiServer,
        seconds: int,
    ) -> None:
        local = LocalDeletions(kube, self.clock, instances, api_server, self._delete)
        try:
            with local.running():
                afterwards = "the Nodes stay cordoned, and repeating the command goes on"
                self._follow(local.advance, local.advance(provider_ids), seconds, afterwards)
        except CannotDrain as error:
            raise CannotDrain(f"{error}. Mend that, {_OR_FORCE}") from None

    def _follow(self, poll: Poll, found: list[Progress], seconds: int, afterwards: str) -> None:
        until, said = self.clock.monotonic() + seconds, set[str]()

        def say(notice: str) -> None:
            if notice not in said:
                said.add(notice)
                print(printable(notice), file=sys.stderr, flush=True)

        while True:
            for progress in found:
                if progress.is_terminating:
                    print(f"{progress.provider_id} is terminating", flush=True)
                for wait in progress.waiting_for:
                    say(f"{progress.provider_id} is waiting: {wait}")
            if not (found := [progress for progress in found if not progress.is_terminating]):
                return
            if (left := until - self.clock.monotonic()) <= 0:
                raise Unavailable(_out_of_time(found, seconds, afterwards))
            self.clock.sleep(min(left, max(1, len(found) / _NODES_A_SECOND)))
            try:
                found = poll([progress.provider_id for progress in found])
            except Unavailable as error:
                say(f"trying again: {error}")

    def _poll_server(self, provider_ids: Collection[str]) -> list[Progress]:
        asked, found = list(provider_ids), list[Progress]()
        while asked:
            request = pb.DrainRequest(provider_ids=asked[:MOST_INSTANCES])
            try:
                # A channel of its own each time, so that a restarted server is found at once.
                with connected(self.remote) as channel:
                    reply = CloudProviderServiceStub(channel).Drain(request, timeout=_CALL_SECONDS)
            except NotFound as error:
                asked.remove(error.details["providerId"])
                found.append(Progress(error.details["providerId"], True))
                continue
            del asked[:MOST_INSTANCES]
            found += (
                Progress(said.provider_id, said.terminating, said.waiting_for) for said in reply.instances
            )
        return found

    def _delete(self, provider_id: str) -> None:
        with suppress(NotFound), connected(self.remote) as channel:
            request = pb.DeleteRequest(provider_id=provider_id)
            CloudProviderServiceStub(channel).Delete(request, timeout=_CALL_SECONDS)


def _out_of_time(left: Sequence[Progress], seconds: int, afterwards: str) -> str:
    first, others = left[0], f" and {len(left) - 1} more" if len(left) > 1 else ""
    why = f" ({first.waiting_for[0]})" if first.waiting_for else ""
    return (
        f"{first.provider_id}{why}{others} did not drain within {seconds} s; {afterwards}. "
        "--force terminates without a drain"
    )


def _instance_from(message: pb.Instance) -> Instance:
    return Instance(
        id=instance_id_of(message.provider_id),
        name=message.name,
        node_pool=message.node_pool,
        node_class=message.node_class,
        instance_type=message.instance_type,
        zone=message.zone,
        capacity_type=message.capacity_type,
        image_id=message.image_id,
        state=message.state,
        launched_at=message.launch_time.ToDatetime(UTC),
        private_dns_name=message.private_dns_name,
    )
