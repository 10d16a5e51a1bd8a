"""GetInstanceTypes by class. A core asks every few seconds, and nearly always has the answer already."""

import hashlib
from functools import lru_cache, partial

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.instance_types import InstanceType
from tenon.model.manifests import Manifests
from tenon.model.node_claims import class_for
from tenon.model.quantity import MEMORY, Resources
from tenon.provider import Cloud, View
from tenon.server.rpc.convert import whole_type_message
from tenon.server.services.replies import ReplyCache
from tenon.v1 import cloud_provider_pb2 as pb

_HUGEPAGES = "hugepages-"


def overhead_of(kind: InstanceType) -> Resources:
    """Without the hugepages, which a core takes off the memory by itself."""
    huge = sum(amount for name, amount in kind.capacity.items() if name.startswith(_HUGEPAGES))
    return (kind.capacity - kind.allocatable - Resources({MEMORY: huge})).without_zeros()


# A shortage or a new Node changes a type or two in every class's catalog, and classes mostly agree.
@lru_cache(maxsize=8000)
def _serialized(kind: InstanceType) -> bytes:
    message = whole_type_message(kind)
    message.overhead.update(overhead_of(kind).formatted())
    return pb.GetInstanceTypesResponse(instance_types=[message]).SerializeToString(deterministic=True)


def _types(view: View) -> bytes:
    return b"".join(_serialized(kind) for kind in view.types if kind.offerings)


class ClassCatalogs:
    def __init__(self, cloud: Cloud, replies: ReplyCache) -> None:
        self._cloud, self._replies = cloud, replies

    def answer(self, request: pb.GetInstanceTypesRequest, manifests: Manifests) -> bytes:
        if request.requirements:
            raise InvalidInput("a class's catalog is always whole", field="requirements")
        pool = manifests.pools.get(request.node_pool)
        own = pool.fixed_labels() if pool else {labels.NODE_POOL: request.node_pool}
        view = self._cloud.view_of_tenancies(class_for(manifests, request.node_class, own))
        types = partial(self._replies.get, view, "types", partial(_types, view))
        etag = self._replies.get(
            view, "etag", lambda: hashlib.sha256(types()).hexdigest()[:24].encode()
        ).decode()
        is_known = etag in request.known_etags
        head = pb.GetInstanceTypesResponse(etag=etag, not_modified=is_known).SerializeToString()
        return head if is_known else head + types()
