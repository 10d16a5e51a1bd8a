from tenon.model import labels
from tests.support.cloud import BOTH
from tests.support.manifests import pool_manifest, requirement

ZONE = "us-east-1a"
SIZES = "tenon.sh/node-group-sizes"


def pool_of(name, *types, zones=(ZONE,), capacity=("on-demand",), **fields):
    """A pool of the listed types. With the defaults, it has one group for each of their shapes."""
    wanted = {labels.INSTANCE_TYPE: types, labels.ZONE: zones, labels.CAPACITY_TYPE: capacity}
    requirements = [requirement(key, *values) for key, values in wanted.items()]
    return pool_manifest(name, requirements=[*requirements, *fields.pop("requirements", ())], **fields)


def wide_pool(name="default", *requirements, sizes=None, **fields):
    pool = pool_manifest(name, requirements=[BOTH, *requirements], **fields)
    if sizes is not None:
        pool["metadata"]["annotations"] = {SIZES: sizes}
    return pool
