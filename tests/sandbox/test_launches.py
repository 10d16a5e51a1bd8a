from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenon.sandbox import seed
from tests.sandbox.account import A, B, C, error_codes, refused, tagged

ENCLAVES = {"EnclaveOptions": {"Enabled": True}}
NESTED = {"CpuOptions": {"NestedVirtualization": "enabled"}}


def test_template_options_reach_the_instance(aws):
    group = aws.ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"]
    template = aws.template(
        "#!/bin/bash\necho é",
        **ENCLAVES,
        **NESTED,
        MetadataOptions={"HttpTokens": "required", "HttpPutResponseHopLimit": 2},
        Monitoring={"Enabled": True},
        IamInstanceProfile={"Name": seed.INSTANCE_PROFILE},
        NetworkInterfaces=[{"DeviceIndex": 0, "Groups": [group]}],
        BlockDeviceMappings=[{"DeviceName": "/dev/xvdb", "Ebs": {"VolumeSize": 80}}],
        TagSpecifications=tagged("instance", origin="template", both="template"),
    )
    fleet = aws.fleet(
        ("m7i.xlarge", B),
        template=template,
        capacity_type="spot",
        TagSpecifications=tagged("instance", both="<&>"),
    )

    [shown] = aws.listed()
    tags = {tag["Key"]: tag["Value"] for tag in shown["Tags"]}
    assert shown["EnclaveOptions"] == {"Enabled": True}
    assert shown["CpuOptions"] == {"CoreCount": 2, "ThreadsPerCore": 2, "NestedVirtualization": "enabled"}
    assert shown["MetadataOptions"] == {"HttpTokens": "required", "HttpPutResponseHopLimit": 2}
    assert shown["Monitoring"] == {"State": "enabled"}
    assert shown["IamInstanceProfile"]["Arn"].endswith("/sandbox-node")
    assert [attached["GroupId"] for attached in shown["SecurityGroups"]] == [group]
    assert [mapping["DeviceName"] for mapping in shown["BlockDeviceMappings"]] == ["/dev/xvdb"]
    assert (shown["Placement"]["AvailabilityZone"], shown["InstanceLifecycle"]) == (B, "spot")
    assert (tags["origin"], tags["both"], tags["aws:ec2:fleet-id"]) == ("template", "<&>", fleet["FleetId"])
    assert aws.sandbox.instances()[0].user_data == "#!/bin/bash\necho é"


def test_options_left_out_stay_off(aws):
    aws.launch("m7i.xlarge")
    [shown] = aws.listed()
    assert shown["EnclaveOptions"] == {"Enabled": False}
    assert "NestedVirtualization" not in shown["CpuOptions"]
    assert "InstanceLifecycle" not in shown


@pytest.mark.parametrize(
    ("pool", "data", "code"),
    [
        pytest.param("m99.large", {}, "InvalidParameterValue", id="an invented type"),
        pytest.param(("m7i.large", "us-east-1e"), {}, "Unsupported", id="a type that the zone lacks"),
        pytest.param("m7g.large", {}, "InvalidParameterValue", id="arm64 on an x86 image"),
        pytest.param(
            "m5.large", {"ImageId": "ami-0123456789abcdef0"}, "InvalidAMIID.NotFound", id="an unknown image"
        ),
        pytest.param("c7i.large", ENCLAVES, "UnsupportedOperation", id="enclaves on too small a size"),
        pytest.param("m6i.large", NESTED, "UnsupportedOperation", id="nesting on a family without it"),
        pytest.param(
            "m5.xlarge",
            ENCLAVES | {"HibernationOptions": {"Configured": True}},
            "InvalidParameterCombination",
            id="enclaves with hibernation",
        ),
        pytest.param(
            "m5.large",
            {"IamInstanceProfile": {"Name": "nobody"}},
            "InvalidParameterValue",
            id="an unknown profile",
        ),
        pytest.param(
            "m5.large", {"SecurityGroupIds": ["sg-1"]}, "InvalidGroup.NotFound", id="an unknown group"
        ),
        pytest.param(
            "m5.large",
            {"SecurityGroupIds": ["sg-1"], "NetworkInterfaces": [{"DeviceIndex": 0}]},
            "InvalidParameterCombination",
            id="groups beside interfaces",
        ),
        pytest.param(
            "m5.large",
            {
                "MetadataOptions": {"InstanceMetadataTags": "enabled"},
                "TagSpecifications": tagged("instance", **{"a/b": ""}),
            },
            "InvalidParameterValue",
            id="a tag that metadata cannot hold",
        ),
    ],
)
def test_an_impossible_launch_is_an_error_in_an_empty_fleet(aws, pool, data, code):
    aws.add_subnet("us-east-1e")
    fleet = aws.fleet(pool, template=aws.template(**data))
    assert (error_codes(fleet), fleet["Instances"], aws.sandbox.instances()) == ([code], [], [])


@pytest.mark.parametrize(
    ("pools", "options", "code"),
    [
        pytest.param(["m5.large", "m5.large"], {}, "InvalidFleetConfig", id="one pool twice"),
        pytest.param(
            [], {"template": "absent"}, "InvalidLaunchTemplateName.NotFoundException", id="no such template"
        ),
        pytest.param(
            [("m5.large", A, {"SubnetId": "subnet-1"})], {}, "InvalidSubnetID.NotFound", id="no such subnet"
        ),
        pytest.param(
            [("m5.large", A, {"AvailabilityZone": B})],
            {},
            "InvalidParameterValue",
            id="a subnet of another zone",
        ),
        pytest.param([], {"count": 0}, "InvalidTargetCapacitySpecification", id="no instances"),
        pytest.param([], {"ClientToken": "x" * 65}, "InvalidParameterValue", id="too long a token"),
        pytest.param(
            [],
            {"OnDemandOptions": {"AllocationStrategy": "diversified"}},
            "InvalidParameterValue",
            id="a spot strategy for on-demand",
        ),
        pytest.param(
            [],
            {"TagSpecifications": tagged("instance", **{"aws:x": ""})},
            "InvalidParameterValue",
            id="a reserved tag",
        ),
        pytest.param(
            [],
            {"TagSpecifications": tagged("instance", long="x" * 257)},
            "InvalidParameterValue",
            id="too long a tag",
        ),
        pytest.param(
            [],
            {"TagSpecifications": tagged("instance", **{f"k{n}": "" for n in range(51)})},
            "TagLimitExceeded",
            id="too many tags",
        ),
        pytest.param([], {"DryRun": True}, "DryRunOperation", id="a dry run"),
    ],
)
def test_a_bad_request_launches_nothing(aws, pools, options, code):
    with refused(code):
        aws.fleet(*pools, **options)
    assert aws.sandbox.instances() == []


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        pytest.param(
            "has space", {"ImageId": "ami-1"}, "InvalidLaunchTemplateName.MalformedException", id="a bad name"
        ),
        pytest.param(
            "template-0",
            {"ImageId": "ami-1"},
            "InvalidLaunchTemplateName.AlreadyExistsException",
            id="a name in use",
        ),
        pytest.param(
            "new", {"UserData": "eHh4" * 5461 + "eHg="}, "InvalidUserData.Malformed", id="a byte over 16 KB"
        ),
        pytest.param(
            "new", {"UserData": "#!/bin/sh"}, "InvalidUserData.Malformed", id="user data not in base64"
        ),
        pytest.param(
            "new",
            {"CpuOptions": {"NestedVirtualization": "yes"}},
            "InvalidParameterValue",
            id="a value outside its choices",
        ),
    ],
)
def test_a_bad_template_is_refused(aws, name, data, code):
    aws.template("x" * 16_384)
    with refused(code):
        aws.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)


RANKED = [
    ("r5.large", A, {"Priority": 1}),
    ("c5.large", A, {"Priority": 3}),
    ("m5.large", A, {"Priority": 2}),
]


@pytest.mark.parametrize(
    ("capacity_type", "strategy", "launched"),
    [
        pytest.param("on-demand", "lowest-price", {"c5.large": 3}, id="the cheapest, wherever it is listed"),
        pytest.param("on-demand", "prioritized", {"r5.large": 3}, id="priority beats price"),
        pytest.param("spot", "price-capacity-optimized", {"c5.large": 3}, id="spot goes by price too"),
        pytest.param("spot", "capacity-optimized", {"m5.large": 3}, id="the deepest pool"),
        pytest.param("spot", "diversified", {"c5.large": 1, "m5.large": 1, "r5.large": 1}, id="one of each"),
    ],
)
def test_the_fleet_chooses_by_its_strategy(aws, capacity_type, strategy, launched):
    aws.faults.no_capacity("c5.large", remaining=10)
    options = {
        "SpotOptions" if capacity_type == "spot" else "OnDemandOptions": {"AllocationStrategy": strategy}
    }
    aws.fleet(*RANKED, count=3, capacity_type=capacity_type, **options)
    assert Counter(instance.instance_type for instance in aws.sandbox.instances()) == launched


def test_types_without_a_price_are_ranked_by_size(aws):
    aws.fleet("m6i.4xlarge", "m6i.large", "m6i.xlarge")
    assert aws.sandbox.instances()[0].instance_type == "m6i.large"


def test_a_pool_without_capacity_is_reported_beside_the_launch_that_replaced_it(aws):
    aws.faults.no_capacity("c5.*", A, "spot", remaining=1)
    fleet = aws.fleet(("c5.large", A), ("m5.large", C), count=3, capacity_type="spot")

    assert [(launched["InstanceType"], len(launched["InstanceIds"])) for launched in fleet["Instances"]] == [
        ("c5.large", 1),
        ("m5.large", 2),
    ]
    assert error_codes(fleet) == ["InsufficientInstanceCapacity"]
    assert fleet["Errors"][0]["LaunchTemplateAndOverrides"]["Overrides"]["SubnetId"] == aws.subnets[A]
    assert aws.fleet(("c5.large", A))["Errors"] == []


def test_a_full_subnet_has_room_again_after_a_termination(aws):
    aws.add_subnet(A, "10.0.0.0/28")
    fleet = aws.fleet(count=12)
    launched = fleet["Instances"][0]["InstanceIds"]
    assert (len(launched), error_codes(fleet)) == (11, ["InsufficientFreeAddressesInSubnet"])

    aws.ec2.terminate_instances(InstanceIds=launched[:1])
    assert aws.fleet()["Errors"] == []


def test_a_token_launches_once_even_after_its_instance_has_gone(aws):
    request = aws.request(ClientToken="once")
    with ThreadPoolExecutor(8) as threads:
        fleets = list(threads.map(lambda _: aws.ec2.create_fleet(**request)["Instances"], range(8)))
    aws.ec2.terminate_instances(InstanceIds=fleets[0][0]["InstanceIds"])

    assert fleets == [aws.ec2.create_fleet(**request)["Instances"]] * 8
    assert len(aws.sandbox.instances()) == 1


def test_an_empty_fleet_uses_up_its_token(aws):
    aws.faults.no_capacity()
    request = aws.request(ClientToken="once")
    aws.ec2.create_fleet(**request)
    aws.faults.clear()

    assert error_codes(aws.ec2.create_fleet(**request)) == ["InsufficientInstanceCapacity"]
    with refused("IdempotentParameterMismatch"):
        aws.fleet("c5.large", ClientToken="once")
    assert aws.sandbox.instances() == []


def test_an_instance_run_without_a_fleet_is_listed_with_the_rest(aws):
    run = aws.ec2.run_instances(
        ImageId=aws.image(),
        InstanceType="m5.large",
        MinCount=1,
        MaxCount=1,
        TagSpecifications=tagged("instance", a="b"),
    )
    [shown] = aws.listed()
    assert (shown["InstanceId"], shown["Tags"]) == (
        run["Instances"][0]["InstanceId"],
        [{"Key": "a", "Value": "b"}],
    )
