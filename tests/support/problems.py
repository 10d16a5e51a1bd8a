"""Builds the solver's input from Kubernetes objects and a few real instance types."""

from dataclasses import replace
from functools import cache

from tenon.model import labels
from tenon.model.documents import Document
from tenon.model.instance_types import InstanceType, Offering, offering_labels
from tenon.model.manifests import Manifests
from tenon.model.scheduling import DEFAULT_POLICY
from tenon.provider.catalog.estimate import estimate_price
from tenon.scheduler.problem import PoolOffer
from tenon.scheduler.reading import Question, read_scenario
from tests.support.hardware import described, hardware
from tests.support.manifests import class_manifest

ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
# Far fewer EBS volumes than a real type attaches, so that small clusters meet the limit.
ATTACHABLE = 3
SIZES = ("large", "xlarge", "2xlarge", "4xlarge")
TYPES = (
    *(f"{family}.{size}" for family in ("c6i", "m5", "m6i", "r6i", "m7g") for size in SIZES),
    "g5.xlarge",
)


@cache
def instance_type(name):
    bare, price = described(name), estimate_price(hardware(name))
    offerings = tuple(
        Offering(offering_labels(zone, f"use1-az{number}", capacity_type), round(price * share, 4))
        for number, zone in enumerate(ZONES, 1)
        for capacity_type, share in ((labels.ON_DEMAND, 1), (labels.SPOT, 0.4))
    )
    return InstanceType(
        name, bare.labels, bare.capacity, bare.allocatable, offerings, attachable_volumes=ATTACHABLE
    )


def catalog(names=TYPES, exhausted=None):
    """`exhausted` is asked about each type's name and offering."""
    types = tuple(map(instance_type, names))
    if not exhausted:
        return types

    def offerings(each):
        gone = {"available": False, "exhausted": True}
        return tuple(replace(o, **gone) if exhausted(each.name, o) else o for o in each.offerings)

    return tuple(replace(each, offerings=offerings(each)) for each in types)


def problem_of(objects, types=None, policy=DEFAULT_POLICY, **fields):
    """The class `default` is there unless `objects` has its own. `fields` replace the problem's."""
    if not any(each["kind"] == "EC2NodeClass" for each in objects):
        objects = [*objects, class_manifest()]
    documents = [Document(each) for each in objects]
    manifests = Manifests.from_documents(documents)
    pools = [PoolOffer(*manifests.bind(name), types or catalog()) for name in manifests.pools]
    return replace(read_scenario(documents, pools, Question(policy=policy)).problem, **fields)
