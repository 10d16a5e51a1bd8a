"""Names the class in an error of EC2's that is the class's fault."""

from collections.abc import Iterator
from contextlib import contextmanager

from tenon.model.errors import NodeClassNotReady
from tenon.model.instances import Claim
from tenon.model.manifests import Manifests


@contextmanager
def blaming_class(claim: Claim, manifests: Manifests) -> Iterator[None]:
    try:
        yield
    except NodeClassNotReady as error:
        pool = manifests.pools.get(claim.node_pool)
        if pool is None or "awsCode" not in error.details:
            raise
        details = error.details | {"nodeClass": pool.node_class}
        raise NodeClassNotReady(f"EC2NodeClass/{pool.node_class}: {error}", details=details) from error
