import re

import yaml

from tenon.model import labels
from tests.support.cloud import BOTH
from tests.support.manifests import pool_manifest, requirement

ZONE = "us-east-1a"
SIZES = "tenon.sh/node-group-sizes"
PLAIN_SHAPES = ("amd64-4c-16g-58p-e-237d", "m7i-flex.2xlarge", "c7i.metal-24xl", "m5.large-o3fa91c")
SHAPES_WITH_DEVICES = (
    "amd64-4c-16g-58p-e-1xa10g.22",
    "g5.xlarge-1xa10g.22-250d",
    "arm64-4c-8g-58p-1xt4g.16-o1a",
)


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


def ranker(text):
    """As the priority expander reads the ConfigMap."""
    document = yaml.safe_load(text)
    assert document["metadata"]["name"] == "cluster-autoscaler-priority-expander"
    ranked = yaml.safe_load(document["data"]["priorities"])
    return lambda group: max(
        rank for rank, regexes in ranked.items() if any(re.search(r, group) for r in regexes)
    )
