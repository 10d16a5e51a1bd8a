"""Dry runs of what a launch and a deletion would send, tags and all, since the policy goes by tags."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

from tenon.model.clock import Clock
from tenon.model.errors import AwsRefused, InvalidInput, NoCapacity, NodeClassNotReady
from tenon.model.instances import Claim
from tenon.model.manifests import NodeClass, NodePool
from tenon.model.quantity import Resources
from tenon.provider.aws.errors import TEMPLATE_MISSING, calling
from tenon.provider.aws.filters import tag_list, where
from tenon.provider.aws.impatience import NoAnswer
from tenon.provider.classes.iam import find_profile
from tenon.provider.classes.profiles import Profiles
from tenon.provider.cloud import Cloud
from tenon.provider.doctor.findings import Finding, denied, fail, ok, skip, warn
from tenon.provider.doctor.probes import DRY_RUN_PASSED, denial_of
from tenon.provider.instances import tags
from tenon.provider.launch.committed import CommittedRoom
from tenon.provider.launch.fleet import FleetRequest, request_for
from tenon.provider.launch.fleet_requests import FleetRequests
from tenon.provider.launch.limits import Limits
from tenon.provider.launch.purchases import Purchases
from tenon.provider.launch.settling import Settling
from tenon.provider.launch.subnets import SubnetChooser
from tenon.provider.launch.template_data import common_tags, template_data
from tenon.provider.launch.templates import template_name

_ALSO_NEEDED = {
    "ec2:CreateLaunchTemplate": "ec2:CreateTags",
    "ec2:CreateFleet": "ec2:RunInstances, ec2:CreateTags and iam:PassRole",
    "ec2:RunInstances": "ec2:CreateTags, and iam:PassRole on the node role",
}


class _UnmadeProfiles(Profiles):
    def for_role(self, role: str) -> str:
        return self.name_for(role)


def first_request(cloud: Cloud, pool: NodePool, node_class: NodeClass) -> FleetRequest:
    """What a launch from the pool would send first. Nothing is made, and no room is held."""
    if not cloud.catalog.region.hardware:
        cloud.catalog.refresh_hardware()
    profiles, clock = _UnmadeProfiles(cloud.clients, cloud.cluster.name), Clock()
    limits = Limits(cloud.inventory, clock, Settling(clock, cloud.inventory, 0))
    purchases = Purchases(
        cloud.catalog.stock, CommittedRoom((), clock, cloud.catalog, cloud.inventory), lambda _: 0
    )
    fleet_requests = FleetRequests(
        cloud.settings, cloud.catalog, cloud.resolver, profiles, limits, SubnetChooser(clock), purchases
    )
    # A pool that is full today is not at fault.
    claim, unlimited = Claim("doctor", pool.name), replace(pool, limits=Resources())
    if fleet_request := fleet_requests.next_for(claim, unlimited, node_class, cloud.cluster):
        return fleet_request
    raise InvalidInput("no type that it allows has an image", obj=f"NodePool/{pool.name}")


def launch(cloud: Cloud, pool: NodePool, node_class: NodeClass) -> Iterator[Finding]:
    try:
        yield from dry_runs(cloud, first_request(cloud, pool, node_class))
    except NoCapacity as error:
        yield skip(f"a launch is untried: {error}")
    except InvalidInput as error:
        yield fail(
            str(error), f"change the pool or its class; see `tenon instance-types --node-pool {pool.name}`"
        )


def dry_runs(cloud: Cloud, fleet_request: FleetRequest) -> Iterator[Finding]:
    has_profile = _has_profile(cloud, fleet_request)
    requests = _requests(cloud, fleet_request, has_profile)
    # Each needs much of what the one before it needs, so only the first fault is told.
    faults = filter(None, starmap(_try, requests.items()))
    yield next(faults, ok(f"{', '.join(requests)} pass a dry run"))
    if not has_profile:
        yield skip("iam:PassRole is untried until the first launch has made the instance profile")


def _try(action: str, call: Callable[[], object]) -> Finding | None:
    try:
        # The fleet names a template that a dry run has not made.
        denial = denial_of(action, call, (*DRY_RUN_PASSED, *TEMPLATE_MISSING))
    except NodeClassNotReady as error:
        return fail(str(error), "have the image shared with this account, or change the EC2NodeClass")
    except AwsRefused as error:
        return warn(f"EC2 refused a dry run: {error}", "check the fields of the EC2NodeClass that this names")
    return denied(denial, f", which also needs {_ALSO_NEEDED[action]}") if denial else None


def _has_profile(cloud: Cloud, fleet_request: FleetRequest) -> bool:
    try:
        return find_profile(cloud.clients, fleet_request.shared.instance_profile) is not None
    except NoAnswer:
        return True  # As a launch would take it.


def _requests(
    cloud: Cloud, fleet_request: FleetRequest, has_profile: bool
) -> dict[str, Callable[[], object]]:
    ec2: Any = cloud.clients.ec2
    template_spec, overrides = next(iter(fleet_request.overrides.items()))
    instance_type, offering = overrides[0]
    data, fleet = (
        template_data(template_spec),
        request_for(replace(fleet_request, overrides={template_spec: overrides})),
    )
    # A fleet's own dry run does not reach the instances, which are authorized as RunInstances.
    alone = {key: value for key, value in data.items() if key != "UserData"} | {
        "InstanceType": instance_type.name,
        "NetworkInterfaces": [
            interface | {"SubnetId": fleet_request.subnet_in(offering.zone)}
            for interface in data["NetworkInterfaces"]
        ],
        "TagSpecifications": [
            *data["TagSpecifications"],
            *(tagging for tagging in fleet["TagSpecifications"] if tagging["ResourceType"] != "fleet"),
        ],
    }
    if not has_profile:
        del alone["IamInstanceProfile"]
    return {
        "ec2:CreateLaunchTemplate": partial(
            ec2.create_launch_template,
            DryRun=True,
            LaunchTemplateName=template_name(template_spec),
            LaunchTemplateData=data,
            TagSpecifications=[
                {"ResourceType": "launch-template", "Tags": tag_list(common_tags(fleet_request.shared))}
            ],
        ),
        "ec2:CreateFleet": partial(ec2.create_fleet, DryRun=True, **fleet),
        "ec2:RunInstances": partial(ec2.run_instances, DryRun=True, MinCount=1, MaxCount=1, **alone),
    }


def clean_up(cloud: Cloud) -> Iterator[Finding]:
    """The policy allows these only on what carries Tenon's tag, so they are tried on the real thing."""
    ec2: Any = cloud.clients.ec2
    cloud.inventory.refresh()
    instances = [instance.id for instance in cloud.inventory.live()[:1]]
    with calling("ec2:DescribeLaunchTemplates"):
        owned = ec2.describe_launch_templates(Filters=[where(f"tag:{tags.CLUSTER}", cloud.cluster.name)])
    templates = [template["LaunchTemplateId"] for template in owned["LaunchTemplates"][:1]]
    probes: dict[str, Callable[[], object]] = {}
    if instances:
        mark = tag_list({f"{tags.MARK_PREFIX}doctor": "true"})
        probes["ec2:CreateTags"] = partial(ec2.create_tags, DryRun=True, Resources=instances, Tags=mark)
        probes["ec2:TerminateInstances"] = partial(
            ec2.terminate_instances, DryRun=True, InstanceIds=instances
        )
    else:
        yield skip("ec2:TerminateInstances and ec2:CreateTags are untried until Tenon has an instance")
    if templates:
        probes["ec2:DeleteLaunchTemplate"] = partial(
            ec2.delete_launch_template, DryRun=True, LaunchTemplateId=templates[0]
        )
    else:
        yield skip("ec2:DeleteLaunchTemplate is untried until Tenon has a launch template")
    denials = list(filter(None, starmap(denial_of, probes.items())))
    for denial in denials:
        yield denied(denial, " on what Tenon made")
    if probes and not denials:
        yield ok(f"{', '.join(probes)} pass a dry run")


def failed_launches(cloud: Cloud) -> Iterator[Finding]:
    """No dry run reaches the volumes, so only real launches show that a key or a snapshot is unusable."""
    failed = Counter(
        (instance.node_class, instance.launch_failure.message)
        for instance in cloud.all_instances()
        if instance.launch_failure
    )
    for (node_class, message), count in sorted(failed.items()):
        problem = f"EC2 lately terminated {count} of EC2NodeClass/{node_class}'s instances at launch"
        yield warn(f"{problem}: {message}", "mend what this names, unless later launches have worked")
