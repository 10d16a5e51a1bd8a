"""Real instance types, from the sandbox's copy of DescribeInstanceTypes."""

from functools import cache

from tenon.provider.catalog.describe import Sizing, describe
from tenon.provider.catalog.hardware import Hardware
from tenon.sandbox.ec2.hardware import instance_types
from tests.support.manifests import make_class


def hardware(name, **api_fields):
    """The type, with top-level fields of its API record replaced."""
    return Hardware.from_api({**instance_types()[name], **api_fields})


@cache
def all_hardware():
    return tuple(filter(None, map(Hardware.from_api, instance_types().values())))


def described(name, sizing=None, **spec):
    """The type as a class with this spec sees it."""
    return describe(hardware(name), make_class(**spec), sizing or Sizing("us-east-1"))
