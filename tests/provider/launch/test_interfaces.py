"""EC2 gives a public address only to an instance with one network interface."""

import pytest

from tenon.model.errors import InvalidInput
from tenon.model.quantity import EFA
from tests.support.cloud import World
from tests.support.manifests import class_manifest

ONE, SEVERAL = "g5.8xlarge", "p4d.24xlarge"


def create(public, types, resources):
    world = World(class_manifest(associatePublicIPAddress=public), families=("g5", "p4d"))
    selector = f"node.kubernetes.io/instance-type in ({','.join(types)})"
    instance = world.launch(selector=selector, resources=resources)
    return world.offered_types(), world.truth(instance).template_data["NetworkInterfaces"]


def test_a_public_address_leaves_out_the_types_with_several_efa_interfaces():
    offered, (interface,) = create(True, [ONE, SEVERAL], {EFA: "1"})
    assert offered == {ONE}
    assert interface["AssociatePublicIpAddress"]


def test_a_claim_that_only_such_types_meet_is_refused_by_the_fields_name():
    with pytest.raises(InvalidInput, match=r"EC2NodeClass/default: spec\.associatePublicIPAddress"):
        create(True, [SEVERAL], {EFA: "1"})


def test_such_a_type_gets_its_public_address_without_efa():
    _, (interface,) = create(True, [SEVERAL], {})
    assert interface["AssociatePublicIpAddress"]


def test_several_interfaces_are_sent_without_the_field():
    _, interfaces = create(False, [SEVERAL], {EFA: "4"})
    assert ["AssociatePublicIpAddress" in interface for interface in interfaces] == [False] * 4
