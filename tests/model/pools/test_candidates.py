import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.pools.candidates import available, capable
from tenon.model.pools.min_values import unmet_min_values
from tenon.model.quantity import Resources
from tenon.model.requirements import Operator, Requirement, parse_selector
from tests.support.problems import ZONES, catalog

NAMES = ("m5.large", "m5.xlarge", "m7g.large")


@pytest.mark.parametrize(
    ("key", "least", "problem"),
    [
        pytest.param(labels.FAMILY, 2, "", id="enough values of a type's label"),
        pytest.param(labels.FAMILY, 3, "only 2 can be had", id="too few values of a type's label"),
        pytest.param(labels.ZONE, 3, "", id="enough values of an offering's label"),
        pytest.param(labels.ZONE, 4, "only 3 can be had", id="too few values of an offering's label"),
        pytest.param("team", 2, "", id="a custom label is chosen before the launch"),
    ],
)
def test_min_values_counts_the_values_that_ec2_could_choose_from(key, least, problem):
    found = unmet_min_values(catalog(NAMES), [Requirement(key, Operator.EXISTS, (), least)])
    assert found.rpartition(", and ")[2] == problem


def test_capable_types_meet_the_requirements_and_hold_the_resources():
    found = capable(catalog(NAMES), parse_selector(f"{labels.ARCH}=amd64"), Resources({"cpu": 3000}))
    assert [instance_type.name for instance_type in found] == ["m5.xlarge"]


@pytest.mark.parametrize(
    ("selector", "cpu", "problem"),
    [
        pytest.param(f"{labels.FAMILY}=c5", 0, r"In \[c5\]$", id="one requirement"),
        pytest.param(f"{labels.FAMILY}=m5,{labels.ARCH}=arm64", 0, "together with", id="two requirements"),
        pytest.param("", 64000, "asks for 64 cpu", id="resources"),
    ],
)
def test_a_claim_that_no_type_can_serve_is_told_why(selector, cpu, problem):
    with pytest.raises(InvalidInput, match=problem):
        capable(catalog(NAMES), parse_selector(selector), Resources({"cpu": cpu}))


def test_exhausted_and_avoided_offerings_are_not_available():
    types = catalog(NAMES, exhausted=lambda name, offering: name != "m5.large" or offering.zone == ZONES[0])
    [left] = available(types, frozenset({("m5.large", ZONES[1])}))
    assert {offering.zone for offering in left.offerings} == {ZONES[2]}
