"""Classes that all differ, each with a pool, for the load benchmark."""

from tenon.model import labels
from tenon.sandbox import seed
from tests.support.manifests import DISCOVERY, class_manifest, pool_manifest, requirement

_FAMILIES = ("m5", "m6i", "c6i", "r6i", "m7i", "c5", "r5", "m6a", "c6a", "m5d", "r5d")
_SIZES = ("large", "xlarge", "2xlarge", "4xlarge")


def role_of(number: int) -> str:
    return f"team-{number}"


def node_class(number: int) -> dict:
    """No two have the same role, user data, tags, pod limit, reserved memory or volume."""
    alias, device, user_data = "al2023@latest", "/dev/xvda", f"#!/bin/bash\necho team-{number} >/etc/team\n"
    if number % 5 == 3:
        alias, device = "bottlerocket@latest", "/dev/xvdb"
        user_data = f'[settings]\nmotd = "team-{number}"\n'
    elif number % 25 == 9:
        alias, device, user_data = "windows2022@latest", "/dev/sda1", f"Write-Host team-{number}"
    one_zone = [{"tags": {"Name": f"sandbox-{seed.ZONES[number % len(seed.ZONES)]}"}}]
    return class_manifest(
        f"class-{number}",
        alias=alias,
        role=role_of(number),
        userData=user_data,
        tags={"team": f"team-{number}", "cost-center": str(1000 + number), "environment": "production"},
        subnetSelectorTerms=one_zone if number % 7 == 2 else DISCOVERY,
        instanceStorePolicy="RAID0" if number % 10 == 4 else None,
        blockDeviceMappings=[{"deviceName": device, "ebs": {"volumeSize": f"{50 + number}Gi"}}],
        kubelet={
            "maxPods": 30 + number,
            "systemReserved": {"cpu": f"{50 + number % 50}m", "memory": f"{100 + number}Mi"},
            "evictionHard": {"memory.available": f"{2 + number % 4}%"},
        },
    )


def pool(number: int, is_wide: bool) -> dict:
    """A wide pool allows every amd64 type, and a narrow one four sizes of two families."""
    requirements = [requirement(labels.ARCH, "amd64")]
    if not is_wide:
        families = {_FAMILIES[number % len(_FAMILIES)], _FAMILIES[number // 3 % len(_FAMILIES)]}
        requirements += [requirement(labels.FAMILY, *sorted(families)), requirement(labels.SIZE, *_SIZES)]
    capacity_type = labels.SPOT if number % 3 else labels.ON_DEMAND
    return pool_manifest(
        f"pool-{number}",
        node_class=f"class-{number}",
        labels={"team": f"team-{number}"},
        requirements=[*requirements, requirement(labels.CAPACITY_TYPE, capacity_type)],
        limits={"cpu": 100_000},
    )


def manifests(classes: int, wide_share: float) -> list[dict]:
    """The wide pools are spread evenly among the others."""
    return [
        manifest
        for number in range(classes)
        for manifest in (
            node_class(number),
            pool(number, int((number + 1) * wide_share) > int(number * wide_share)),
        )
    ]
