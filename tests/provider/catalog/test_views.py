"""Offerings and prices, and that no class is ever given another's answer."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenon.model.errors import Unavailable
from tenon.model.frozen import FrozenMap
from tenon.model.manifests import NodeClass
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.catalog import Catalog
from tenon.provider.catalog.views import NO_PRICE
from tenon.provider.settings import ProviderSettings
from tenon.sandbox import seed
from tests.support.cloud import World
from tests.support.manifests import make_class

FAMILIES = ("c6gd", "m8i")
# One way to change each field of a class.
EDITS = {
    "name": {"name": "other"},
    "amiSelectorTerms": {"alias": "bottlerocket@latest"},
    "amiFamily": {"amiFamily": "Custom"},
    "subnetSelectorTerms": {"subnetSelectorTerms": [{"tags": {"Name": "sandbox-us-east-1b"}}]},
    "securityGroupSelectorTerms": {"securityGroupSelectorTerms": [{"name": "sandbox"}]},
    "role": {"role": "path/sandbox-node"},
    "instanceProfile": {"role": None, "instanceProfile": "sandbox-node"},
    "userData": {"userData": "# nothing"},
    "tags": {"tags": {"a": "b"}},
    "blockDeviceMappings": {
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "99Gi"}}]
    },
    "instanceStorePolicy": {"instanceStorePolicy": "RAID0"},
    "metadataOptions": {"metadataOptions": {"httpTokens": "optional"}},
    "cpuOptions": {"cpuOptions": {"nestedVirtualization": "enabled"}},
    "enclaveOptions": {"enclaveOptions": {"enabled": True, "allocator": {"cpus": 2, "memory": "512Mi"}}},
    "detailedMonitoring": {"detailedMonitoring": True},
    "associatePublicIPAddress": {"associatePublicIPAddress": True},
    "ipPrefixCount": {"ipPrefixCount": 1},
    "context": {"context": "c"},
    "connectionTracking": {"connectionTracking": {"udpTimeout": 30}},
    "kubelet": {"kubelet": {"maxPods": 7}},
    "extendedResources": {"extendedResources": {"example.com/widget": 2}},
    "hugepages": {"hugepages": {"2Mi": "1Gi"}},
    "capacityReservationSelectorTerms": {
        "capacityReservationSelectorTerms": [{"instanceMatchCriteria": "open"}]
    },
    "placementGroupSelector": {"placementGroupSelector": {"name": "sandbox-partition"}},
    "networkInterfaces": {
        "networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}]
    },
}


@cache
def shared_world():
    return World(families=FAMILIES)


@cache
def answer_alone(node_class):
    """From a catalog that has never seen another class."""
    cloud = shared_world().cloud
    catalog = Catalog(cloud.clients, shared_world().clock, cloud.settings, repr)
    catalog.region = cloud.catalog.region
    return catalog.view(node_class, cloud.resolver.resolve(node_class)).types


def by_name(view):
    return {instance_type.name: instance_type for instance_type in view.types}


def test_every_field_of_a_class_has_an_edit():
    # Overlays come from manifests of their own, and test_overlays.py varies them. Warnings are only text.
    assert EDITS.keys() == NodeClass.spellings() - {"overlays", "warnings"}


@pytest.mark.parametrize("field", EDITS)
@settings(max_examples=4)
@given(others=st.sets(st.sampled_from(sorted(EDITS)), max_size=3), order=st.permutations([0, 0, 1, 1]))
def test_classes_that_differ_in_one_field_each_get_their_own_answer(field, others, order):
    base = {
        k: v for other in sorted(others - {field, "role", "instanceProfile"}) for k, v in EDITS[other].items()
    }
    pair = make_class(**base), make_class(**base | EDITS[field])
    assert pair[0] != pair[1]
    cloud = shared_world().cloud
    with ThreadPoolExecutor(4) as callers:
        answers = list(callers.map(lambda which: cloud.view(pair[which]).types, order))
    assert answers == [answer_alone(pair[which]) for which in order]


def test_raid0_changes_the_storage_of_that_class_alone():
    classes = [make_class(), make_class(instanceStorePolicy="RAID0"), make_class()]
    found = [by_name(shared_world().cloud.view(node_class))["c6gd.medium"] for node_class in classes]
    assert [instance_type.capacity.formatted()["ephemeral-storage"] for instance_type in found] == [
        "20Gi",
        "59G",
        "20Gi",
    ]


def test_a_warm_view_is_the_same_object_and_costs_no_call():
    world = World(families=FAMILIES)
    first = world.cloud.view(make_class())
    world.aws.calls.reset()
    assert world.cloud.view(make_class()) is first
    assert not world.aws.calls.counts()


def test_offerings_are_in_the_zones_of_the_class():
    view = shared_world().cloud.view(make_class(**EDITS["subnetSelectorTerms"]))
    found = {(o.zone, o.zone_id, o.capacity_type) for o in by_name(view)["m8i.large"].offerings}
    assert found == {("us-east-1b", seed.ZONE_IDS["us-east-1b"], kind) for kind in ("spot", "on-demand")}


def test_without_any_prices_all_are_marked_as_estimates():
    offerings = [
        o
        for instance_type in shared_world().cloud.catalog.plain_view().types
        for o in instance_type.offerings
    ]
    assert offerings and all(o.price_is_estimate and o.price_per_hour > 0 for o in offerings)


def test_given_prices_win_and_leave_the_other_types_out():
    types = by_name(World(families=FAMILIES, prices=FrozenMap({"m8i.large": 0.2})).cloud.view(make_class()))
    found = {(o.capacity_type, o.price_per_hour, o.price_is_estimate) for o in types["m8i.large"].offerings}
    assert found == {("on-demand", 0.2, False), ("spot", round(0.2 * seed.SPOT_SHARE, 6), False)}
    assert (types["m8i.xlarge"].offerings, types["m8i.xlarge"].unsuitable) == ((), NO_PRICE)


def test_prices_come_from_aws_and_outlast_a_failed_refresh():
    world = World(prices=FrozenMap({"m5.large": 0.096, "m5.metal": 4.608}))
    catalog = Catalog(Clients(world.aws.session()), world.clock, ProviderSettings(), repr)
    catalog.region = world.cloud.catalog.region
    catalog.prices.refresh_on_demand()
    world.aws.faults.outage("pricing")
    with pytest.raises(Unavailable):
        catalog.prices.refresh_on_demand()
    offerings = [(t.name, o) for t in catalog.plain_view().types for o in t.offerings]
    assert {n: o.price_per_hour for n, o in offerings if not o.price_is_estimate} == world.settings.prices


def test_prices_that_were_denied_at_the_start_are_asked_for_until_they_come():
    world = World(prices=FrozenMap({"m5.large": 0.096}))
    world.settings = ProviderSettings()
    world.aws.faults.deny("pricing:GetProducts")
    world.restart()
    assert by_name(world.cloud.catalog.plain_view())["m5.large"].offerings[0].price_is_estimate
    world.aws.faults.clear()
    world.run_task("missing-prices")
    assert by_name(world.cloud.catalog.plain_view())["m5.large"].offerings[0].price_per_hour == 0.096
    world.aws.calls.reset()
    world.run_task("missing-prices")
    assert not world.aws.calls.counts()
