"""Builders of volumes, devices and the pods that claim them."""

from tenon.model import labels
from tests.support.manifests import requirement

EBS, GPUS = "ebs.csi.aws.com", "gpu.example.com"
STORAGE, RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"


def _object(version, kind, name, **rest):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **rest}


def claiming(name, *claims, devices=(), cpu="100m", **spec):
    """A pod with these PersistentVolumeClaims and ResourceClaims."""
    spec["containers"] = [
        {"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu} if cpu else {}}}
    ]
    spec["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    if devices:
        spec["resourceClaims"] = [{"name": claim, "resourceClaimName": claim} for claim in devices]
    return _object("v1", "Pod", name, spec=spec)


def claim(name, size=1, mode="ReadWriteOnce", **spec):
    spec |= {"accessModes": [mode], "resources": {"requests": {"storage": f"{size}Gi"}}}
    return _object("v1", "PersistentVolumeClaim", name, spec=spec)


def volume(name, size=1, mode="ReadWriteOnce", place=None, driver=EBS, **spec):
    """`place` is a label's key and value."""
    spec |= {
        "capacity": {"storage": f"{size}Gi"},
        "accessModes": [mode],
        "csi": {"driver": driver, "volumeHandle": name},
    }
    if place:
        spec["nodeAffinity"] = {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(*place)]}]}
        }
    return _object("v1", "PersistentVolume", name, spec=spec)


def bound(name, zone=None, mode="ReadWriteOnce", namespace="default", driver=EBS):
    """A claim and its volume."""
    own, reference = f"{namespace}-{name}", {"namespace": namespace, "name": name}
    place = zone and (labels.ZONE, zone)
    return [claim(name, mode=mode, volumeName=own), volume(own, 1, mode, place, driver, claimRef=reference)]


def local_volume(name, node, size, storage_class="local"):
    return volume(
        name, size, place=(labels.HOSTNAME, node), driver="local.example.com", storageClassName=storage_class
    )


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner"):
    return _object(
        STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
    )


def attach_limit(node, count, driver=EBS):
    drivers = [{"name": driver, "nodeID": node, "allocatable": {"count": count}}]
    return _object(STORAGE, "CSINode", node, spec={"drivers": drivers})


def reporting_class(name, **sizes):
    """A class whose driver reports so many gibibytes on each of the named nodes."""
    driver = f"{name}.example.com"
    reports = (
        _object(
            STORAGE,
            "CSIStorageCapacity",
            f"{name}-{node}",
            storageClassName=name,
            capacity=f"{size}Gi",
            nodeTopology={"matchLabels": {labels.HOSTNAME: node}},
        )
        for node, size in sizes.items()
    )
    return [
        storage_class(name, driver),
        _object(STORAGE, "CSIDriver", driver, spec={"storageCapacity": True}),
        *reports,
    ]


def device_class(name=GPUS, **spec):
    selectors = [{"cel": {"expression": f'device.driver == "{name}"'}}]
    return _object(RESOURCE, "DeviceClass", name, spec={"selectors": selectors, **spec})


def device_slice(node, *models, driver=GPUS):
    devices = [
        {
            "name": f"gpu-{number}",
            "attributes": {"model": {"string": model}, "index": {"int": number}},
            "capacity": {"memory": {"value": "40Gi"}},
        }
        for number, model in enumerate(models)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return _object(
        RESOURCE,
        "ResourceSlice",
        f"{node}-{driver}",
        spec={"driver": driver, "nodeName": node, "pool": pool, "devices": devices},
    )


def device_claim(name, count=1, selector="", class_name=GPUS, **exactly):
    exactly |= {"deviceClassName": class_name, "count": count}
    if selector:
        exactly["selectors"] = [{"cel": {"expression": selector}}]
    return _object(
        RESOURCE, "ResourceClaim", name, spec={"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    )


def limit_range(scope="Container", **limits):
    return _object("v1", "LimitRange", "sizes", spec={"limits": [{"type": scope, **limits}]})
