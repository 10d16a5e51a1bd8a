"""GetInstanceTypes, answered from bytes that are kept for as long as nothing in them changes."""

from functools import partial

from tenon.model.manifests import Manifests
from tenon.model.pools.matching import combined, narrowed, pool_labels, tenancy_for
from tenon.model.requirements import Requirement
from tenon.provider import NO_PRICE, Cloud, View, warnings_for
from tenon.server.rpc.convert import compact_type_message, requirements_from
from tenon.server.services.class_catalogs import ClassCatalogs
from tenon.server.services.replies import ReplyCache
from tenon.v1 import cloud_provider_pb2 as pb


def build_reply(view: View, requirements: tuple[Requirement, ...], all_types: bool) -> bytes:
    types = [
        instance_type
        for instance_type in narrowed(view.meeting(requirements), requirements)
        if instance_type.unsuitable != NO_PRICE
        and (all_types or (not instance_type.unsuitable and instance_type.offerings))
    ]
    # Messages that are joined read as one, so the whole catalog is never in memory as objects.
    return b"".join(
        pb.GetInstanceTypesResponse(instance_types=[compact_type_message(instance_type)]).SerializeToString()
        for instance_type in types
    )


class InstanceTypes:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._replies = ReplyCache()
        self._by_class = ClassCatalogs(cloud, self._replies)

    def _reply(self, view: View, requirements: tuple[Requirement, ...], all_types: bool) -> bytes:
        build = partial(build_reply, view, requirements, all_types)
        return self._replies.get(view, (requirements, all_types), build)

    def answer(self, request: pb.GetInstanceTypesRequest, manifests: Manifests) -> bytes:
        if request.node_class:
            return self._by_class.answer(request, manifests)
        given = requirements_from(request.requirements)
        if not request.node_pool:
            requirements = combined(None, given)
            # Refuses a mistyped key, which would otherwise select everything.
            pool_labels(None, requirements)
            view = self._cloud.catalog.plain_view((tenancy_for(requirements),), manifests.overlays_for({}))
            return self._reply(view, requirements, True)
        pool, node_class = manifests.bind(request.node_pool)
        requirements = combined(pool, given)
        pool_labels(pool, requirements)
        warnings = warnings_for(pool, node_class, given)
        reply = self._reply(
            self._cloud.view(node_class, requirements), requirements, request.include_unsuitable
        )
        return (
            reply + pb.GetInstanceTypesResponse(warnings=warnings).SerializeToString() if warnings else reply
        )
