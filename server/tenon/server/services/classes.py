"""CloudProviderService's GetNodeClass."""

from tenon.model.errors import InvalidInput, NotFound
from tenon.model.manifests.schema import did_you_mean
from tenon.provider import Readiness
from tenon.server.inputs.store import ManifestStore
from tenon.server.rpc.registry import Context
from tenon.server.rpc.service import Service
from tenon.v1 import cloud_provider_pb2 as pb

_Reply = pb.GetNodeClassResponse


class ClassService(Service):
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["CloudProviderService"]

    def __init__(self, readiness: Readiness, store: ManifestStore) -> None:
        self._readiness, self._store = readiness, store

    def GetNodeClass(self, request: pb.GetNodeClassRequest, _: Context) -> pb.GetNodeClassResponse:
        manifests, name = self._store.current, request.name
        if not name:
            raise InvalidInput("required", field="name")
        if name not in manifests.classes:
            raise NotFound(f"no EC2NodeClass is named {name[:80]!r}{did_you_mean(name, manifests.classes)}")
        status = self._readiness.status_of(name, manifests)
        return _Reply(
            ready=status.is_ready,
            conditions=[_Reply.Condition(**condition._asdict()) for condition in status.conditions()],
            subnets=[_Reply.Subnet(**subnet._asdict()) for subnet in status.subnets],
            security_group_ids=status.security_groups,
            images=[_Reply.Image(**image._asdict()) for image in status.images],
            instance_profile=status.instance_profile,
            capacity_reservation_ids=[own.id for own in status.reservations],
        )
