"""The commitments file, and the bill that commitments make."""

import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from tenon.model import labels
from tenon.model.commitments.coverage import cover, greatest_discount
from tenon.model.commitments.file import parse_commitments
from tenon.model.commitments.kinds import Reservation, SavingsPlan, Usage, in_force, usage_of
from tenon.model.commitments.sizes import normalised
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap

LARGE, XLARGE, OTHER = Usage("m5.large", "a", 1), Usage("m5.xlarge", "a", 2), Usage("c5.large", "a", 1)
ELSEWHERE = LARGE._replace(zone="b")
REGIONAL, ZONAL = Reservation("r", "m5.large", 1, 0.6), Reservation("z", "m5.large", 1, 0.6, "a")
COMPUTE, FAMILY = SavingsPlan("c", 0.8, 0.2), SavingsPlan("f", 0.5, 0.5, family="m5")
RATED = SavingsPlan("p", 0.5, 0.2, FrozenMap({"m5.large": 0.5}))


@pytest.mark.parametrize(
    ("commitments", "instances", "bill", "unused"),
    [
        pytest.param([REGIONAL, COMPUTE], [], 1.4, 1.4, id="unused commitments are paid for"),
        pytest.param([REGIONAL], [LARGE, LARGE], 1.6, 0, id="usage beyond is at list price"),
        pytest.param([REGIONAL], [XLARGE], 1.6, 0, id="a regional one covers half of twice its size"),
        pytest.param([REGIONAL], [OTHER], 1.6, 0.6, id="and no other family"),
        pytest.param([ZONAL], [XLARGE, ELSEWHERE], 3.6, 0.6, id="a zonal one has one size and zone"),
        pytest.param([REGIONAL, ZONAL], [LARGE, ELSEWHERE], 1.2, 0, id="zonal goes before regional"),
        pytest.param([FAMILY, REGIONAL], [LARGE], 1.1, 0.5, id="reservations go before plans"),
        pytest.param([COMPUTE, FAMILY], [LARGE], 1.3, 0.8, id="a family's plan goes before Compute"),
        pytest.param([FAMILY], [OTHER], 1.5, 0.5, id="a family's plan covers no other"),
        pytest.param([RATED], [OTHER, LARGE], 1.5, 0, id="the greatest discount goes first"),
    ],
)
def test_commitments_apply_as_aws_applies_them(commitments, instances, bill, unused):
    found = cover(tuple(commitments), Counter(instances))
    assert found.per_hour == pytest.approx(bill)
    assert sum(dollars for _, dollars in found.unused) == pytest.approx(unused)


def test_a_regional_reservation_covers_the_smallest_size_first():
    assert cover((REGIONAL,), {XLARGE: 1, LARGE: 1}).prices == {LARGE: 0.6, XLARGE: 2}


def test_any_bill_is_its_parts_and_keeps_within_its_bounds():
    rng, kinds = random.Random(1), [LARGE, XLARGE, OTHER, ELSEWHERE]
    for _ in range(200):
        commitments = tuple(rng.choices([REGIONAL, ZONAL, COMPUTE, FAMILY, RATED], k=rng.randint(0, 5)))
        instances = Counter(rng.choices(kinds, k=rng.randint(0, 8)))
        found = cover(commitments, instances)
        parts = [*(found.prices[own] for own in instances.elements()), *(own for _, own in found.unused)]
        assert sum(parts) == pytest.approx(found.per_hour)
        listed = sum(own.price_per_hour for own in instances.elements())
        assert found.per_hour >= listed - greatest_discount(commitments, kinds) - 1e-9


def test_sizes_have_aws_s_factors():
    names = ("t3.nano", "m5.12xlarge", "i3.metal", "m7i.metal-24xl", "g5.2xlarge")
    assert [normalised(name)[1] for name in names] == [0.25, 96, 128, 192, 1]
    assert normalised("g5.2xlarge")[0] != normalised("g5.xlarge")[0]


@pytest.mark.parametrize(
    ("capacity_type", "others"),
    [("spot", {}), ("on-demand", {labels.OS: "windows"}), ("on-demand", {labels.TENANCY: "dedicated"})],
)
def test_only_plain_on_demand_instances_are_covered(capacity_type, others):
    assert usage_of("m5.large", "a", capacity_type, 1, others) is None


def test_a_file_gives_commitments_that_hold_until_their_end():
    plan = b"savingsPlans: [{type: Compute, hourlyCommitment: 1.50, discount: 25%, end: 2030-01-02}]\n"
    found = parse_commitments(
        plan + b"reservedInstances: [{instanceType: m5.large, count: 2, hourlyPrice: 0.06}]", "f"
    )
    end = datetime(2030, 1, 2, tzinfo=UTC)
    assert found == (
        Reservation("2 x m5.large in any zone", "m5.large", 2, 0.12),
        SavingsPlan("Compute Savings Plan", 1.5, 0.25, end=end),
    )
    assert in_force(found, end.replace(day=1)) == found
    assert in_force(found, end) == found[:1]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ("type: Compute", "discount: required"),
        ("type: Compute, discount: 0.3", "discount: '0.3' is not a percentage"),
        ("type: Compute, discount: 100%", "discount: '100%' is not a percentage"),
        ("type: Compute, discount: 3%, family: m5", "family: a Compute plan covers every family"),
        ("type: EC2Instance, discount: 3%", "family: required"),
        ("type: EC2Instance, family: m5, rates: {c5.large: 1}", "is not of the family m5"),
        ("type: Compute, rates: {c5.large: -1}", "is not dollars above zero"),
        ("type: Compute, discount: 3%, end: 1/2/2030", "end: '1/2/2030' is not a date"),
        ("type: Compute, discont: 3%", "unknown field; did you mean discount?"),
    ],
)
def test_an_error_names_the_file_the_entry_and_the_field(fields, error):
    with pytest.raises(InvalidInput, match=r"^f:2: savingsPlans\[0\]\.") as raised:
        parse_commitments(f"savingsPlans:\n- {{hourlyCommitment: 1, {fields}}}".encode(), "f")
    assert error in str(raised.value)
