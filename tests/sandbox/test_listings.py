import json

import pytest

from tenon.sandbox import seed
from tests.sandbox.account import PRICES, A, Account, refused, tagged

UNKNOWN = "i-0123456789abcdef0"


def where(name, *values):
    return {"Filters": [{"Name": name, "Values": list(values)}]}


def test_instance_types_come_in_pages_of_a_hundred(aws):
    pages = [page["InstanceTypes"] for page in aws.ec2.get_paginator("describe_instance_types").paginate()]
    names = [record["InstanceType"] for page in pages for record in page]
    assert max(map(len, pages)) == 100
    assert len(set(names)) == len(names) > 1000
    with refused("InvalidParameterValue"):
        aws.ec2.describe_instance_types(MaxResults=101)


def test_types_are_filtered_by_feature(aws):
    query = where("processor-info.supported-features", "nested-virtualization")
    found = aws.ec2.describe_instance_types(InstanceTypes=["m5.large", "m8i.large"], **query)
    assert [record["InstanceType"] for record in found["InstanceTypes"]] == ["m8i.large"]


def test_zones_offer_different_types(aws):
    found = aws.ec2.describe_instance_type_offerings(
        LocationType="availability-zone", **where("instance-type", "m7i.large")
    )
    zones = {offering["Location"] for offering in found["InstanceTypeOfferings"]}
    assert A in zones
    assert "us-east-1e" not in zones


def test_the_seeded_subnets_are_those_of_the_contract(aws):
    subnets = aws.ec2.describe_subnets(**where("tag:karpenter.sh/discovery", "sandbox"))["Subnets"]
    names = {
        subnet["AvailabilityZone"]: tag["Value"]
        for subnet in subnets
        for tag in subnet["Tags"]
        if tag["Key"] == "Name"
    }
    assert names == {f"us-east-1{letter}": f"sandbox-us-east-1{letter}" for letter in "abc"}


def test_given_prices_are_served_and_spot_is_a_fixed_share(aws):
    term = {"Type": "TERM_MATCH", "Field": "tenancy", "Value": "Shared"}
    items = map(
        json.loads, aws.client("pricing").get_products(ServiceCode="AmazonEC2", Filters=[term])["PriceList"]
    )
    on_demand = {
        item["product"]["attributes"]["instanceType"]: float(dimension["pricePerUnit"]["USD"])
        for item in items
        for offer in item["terms"]["OnDemand"].values()
        for dimension in offer["priceDimensions"].values()
    }
    spot = aws.ec2.describe_spot_price_history(AvailabilityZone=A)["SpotPriceHistory"]

    assert on_demand == {name: price for name, price in PRICES.items() if "metal" not in name}
    shares = {
        price["InstanceType"]: float(price["SpotPrice"]) / PRICES[price["InstanceType"]] for price in spot
    }
    assert shares == pytest.approx(dict.fromkeys(PRICES, seed.SPOT_SHARE))


def test_without_prices_none_are_made_up():
    aws = Account(prices=None)
    assert aws.client("pricing").get_products(ServiceCode="AmazonEC2")["PriceList"] == []
    assert aws.ec2.describe_spot_price_history()["SpotPriceHistory"] == []


def test_paging_skips_no_instance_when_others_go_meanwhile(aws):
    ids = aws.fleet(count=12)["Instances"][0]["InstanceIds"]
    seen = []
    for page in aws.ec2.get_paginator("describe_instances").paginate(
        MaxResults=5, **where("instance-state-name", "running")
    ):
        seen.append([reservation["Instances"][0]["InstanceId"] for reservation in page["Reservations"]])
        aws.ec2.terminate_instances(InstanceIds=seen[-1])
    assert seen == [ids[:5], ids[5:10], ids[10:]]


def test_a_long_listing_pages_unasked(aws):
    aws.fleet(count=1001)
    first = aws.ec2.describe_instances()
    assert (len(first["Reservations"]), len(aws.listed(NextToken=first["NextToken"]))) == (1000, 1)


@pytest.mark.parametrize(
    ("query", "teams"),
    [
        pytest.param(where("tag:team", "a.b"), ["a.b"], id="a dot is no wildcard"),
        pytest.param(where("tag:team", "a?b"), ["a.b", "a*b"], id="a question mark is"),
        pytest.param(where("tag:team", r"a\*b"), ["a*b"], id="an escaped star is not"),
        pytest.param(where("tag:team", "c", "a.b"), ["a.b", "c"], id="values are alternatives"),
        pytest.param(where("tag-key", "other"), [], id="a key that none has"),
        pytest.param(where("instance-id", UNKNOWN), [], id="an unknown id in a filter is no error"),
    ],
)
def test_instances_are_filtered(aws, query, teams):
    for team in ("a.b", "a*b", "c"):
        aws.launch(TagSpecifications=tagged("instance", team=team))
    assert [instance["Tags"][0]["Value"] for instance in aws.listed(**query)] == teams


@pytest.mark.parametrize(
    ("query", "code"),
    [
        pytest.param({"InstanceIds": [UNKNOWN]}, "InvalidInstanceID.NotFound", id="an unknown id"),
        pytest.param({"InstanceIds": ["web-1"]}, "InvalidInstanceID.Malformed", id="a malformed id"),
        pytest.param(
            {"InstanceIds": [UNKNOWN], "MaxResults": 5},
            "InvalidParameterCombination",
            id="ids with a page size",
        ),
        pytest.param(where("colour", "red"), "InvalidParameterValue", id="an unknown filter"),
        pytest.param(
            where("instance-id", *map(str, range(201))), "FilterLimitExceeded", id="too many values"
        ),
        pytest.param(where("tag:a", "x" * 256), "FilterLimitExceeded", id="too long a value"),
        pytest.param({"NextToken": "x"}, "InvalidPaginationToken", id="a made-up token"),
    ],
)
def test_a_bad_listing_is_refused(aws, query, code):
    with refused(code):
        aws.listed(**query)


def test_one_unknown_id_terminates_nothing(aws):
    known = aws.launch()
    with refused("InvalidInstanceID.NotFound"):
        aws.ec2.terminate_instances(InstanceIds=[known, UNKNOWN])
    assert aws.sandbox.instances()[0].state == "running"


def test_a_terminated_instance_shows_for_an_hour_without_its_network(aws):
    aws.ec2.terminate_instances(InstanceIds=[aws.launch()])
    [shown] = aws.listed()
    assert (shown["State"]["Name"], shown["PrivateDnsName"], "SubnetId" in shown) == ("terminated", "", False)
    aws.clock.advance(3601)
    assert aws.listed() == []


def test_tags_are_added_and_removed_after_launch(aws):
    resources = [aws.launch(TagSpecifications=tagged("instance", old="1"))]
    aws.ec2.create_tags(Resources=resources, Tags=[{"Key": "new", "Value": "2"}])
    aws.ec2.delete_tags(Resources=resources, Tags=[{"Key": "old"}, {"Key": "new", "Value": "other"}])
    assert {k: v for k, v in aws.sandbox.instances()[0].tags.items() if not k.startswith("aws:")} == {
        "new": "2"
    }


def test_a_release_moves_the_latest_image_and_keeps_the_old_one(aws):
    old = aws.image()
    aws.sandbox.release_images()
    dates = [
        image["CreationDate"] for image in aws.ec2.describe_images(ImageIds=[old, aws.image()])["Images"]
    ]
    assert dates[0] < dates[1]
