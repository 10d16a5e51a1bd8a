"""CloudProviderService's Drain and Replace."""

from collections.abc import Sized

from tenon.controllers.disruption.deletions.requests import DeletionRequests
from tenon.controllers.disruption.voluntary.requests import Requests
from tenon.controllers.nodes.own_cluster import ApiServer
from tenon.model.errors import InvalidInput, NotConfigured
from tenon.model.instances import MOST_INSTANCES, instance_id_of
from tenon.provider import Cloud
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.v1 import cloud_provider_pb2 as pb

_NO_KUBERNETES = "this server has no Kubernetes access (--kubeconfig or --in-cluster)"


class DrainService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["CloudProviderService"]

    def __init__(self, cloud: Cloud, deletions: DeletionRequests | None, requests: Requests | None) -> None:
        self._cloud, self._deletions, self._requests = cloud, deletions, requests

    def Drain(self, request: pb.DrainRequest, _: Context) -> pb.DrainResponse:
        _check_count(request.provider_ids)
        try:
            if self._deletions is None:
                raise NotConfigured(_NO_KUBERNETES)
            found = self._deletions.request(dict.fromkeys(request.provider_ids))
        except NotConfigured as error:
            error.details |= ApiServer.of_cluster(self._cloud.cluster).to_details()
            raise
        return pb.DrainResponse(
            instances=[
                pb.DrainProgress(provider_id=provider_id, terminating=is_terminating, waiting_for=waiting_for)
                for provider_id, is_terminating, waiting_for in found
            ]
        )

    def Replace(self, request: pb.ReplaceRequest, _: Context) -> pb.ReplaceResponse:
        _check_count(request.provider_ids)
        if self._requests is None:
            raise NotConfigured(_NO_KUBERNETES)
        cloud, named = self._cloud, dict.fromkeys(request.provider_ids)
        instances = [cloud.known(instance_id_of(name)) or cloud.get(name) for name in named]
        self._requests.replace(instances, cancel=request.cancel)
        return pb.ReplaceResponse()


def _check_count(provider_ids: Sized) -> None:
    if not 1 <= len(provider_ids) <= MOST_INSTANCES:
        raise InvalidInput(f"must have 1 to {MOST_INSTANCES} entries", field="providerIds")
