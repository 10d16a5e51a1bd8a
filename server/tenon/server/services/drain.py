"""CloudProviderService's Drain."""

from tenon.controllers.disruption.deletions.requests import DeletionRequests
from tenon.controllers.nodes.own_cluster import ApiServer
from tenon.model.errors import InvalidInput, NotConfigured
from tenon.model.instances import MOST_INSTANCES
from tenon.provider import Cloud
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.v1 import cloud_provider_pb2 as pb


class DrainService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["CloudProviderService"]

    def __init__(self, cloud: Cloud, deletions: DeletionRequests | None) -> None:
        self._cloud, self._deletions = cloud, deletions

    def Drain(self, request: pb.DrainRequest, _: Context) -> pb.DrainResponse:
        if not 1 <= len(request.provider_ids) <= MOST_INSTANCES:
            raise InvalidInput(f"must have 1 to {MOST_INSTANCES} entries", field="providerIds")
        try:
            if self._deletions is None:
                raise NotConfigured("this server has no Kubernetes access (--kubeconfig or --in-cluster)")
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
