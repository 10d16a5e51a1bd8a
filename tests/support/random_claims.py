"""The part of a random cluster that claims volumes and devices, or is changed before it is scheduled.

Its names hold the seed, since a control plane keeps such objects from one cluster to the next.
"""

import random

from tests.support import claims
from tests.support.problems import ZONES

_NAMESPACED = ("Pod", "PersistentVolumeClaim", "ResourceClaim", "LimitRange")


def random_claims(seed, nodes):
    """`nodes` are the names of the existing ones."""
    dice, name = random.Random(f"claims {seed}"), f"seed-{seed}"
    parts = (_attached, _shared, _local, _reported, _devices, _defaulted, _nominated)
    objects = [obj for part in parts if dice.random() < 0.25 for obj in part(dice, name, nodes)]
    for obj in objects:
        if obj["kind"] in _NAMESPACED:
            obj["metadata"]["namespace"] = name
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, *objects]


def _attached(dice, name, nodes):
    for node in nodes:
        if dice.random() < 0.8:
            yield claims.attach_limit(node, dice.randint(1, 3))
    for number, node in enumerate([*nodes[:2], *[""] * dice.randint(1, 5)]):
        own = [f"disk-{number}-{index}" for index in range(dice.choice((1, 1, 2)))]
        zone = dice.choice((None, ZONES[0]))
        yield from (obj for claim in own for obj in claims.bound(claim, zone, namespace=name))
        yield claims.claiming(f"attached-{number}", *own, nodeName=node)


def _shared(dice, name, nodes):
    yield from claims.bound("shared", namespace=name)
    for number in range(dice.randint(2, 3)):
        yield claims.claiming(f"sharing-{number}", "shared", cpu=dice.choice(("100m", "900m")))
    if nodes and dice.random() < 0.4:
        yield claims.claiming("sharing-first", "shared", nodeName=nodes[0])


def _local(dice, name, nodes):
    yield claims.storage_class(f"{name}-local")
    for number, node in enumerate(nodes * 2):
        yield claims.local_volume(f"{name}-{number}", node, dice.choice((10, 50, 100)), f"{name}-local")
    for number in range(dice.randint(1, 4)):
        yield claims.claim(f"local-{number}", dice.choice((5, 40, 80)), storageClassName=f"{name}-local")
        yield claims.claiming(f"local-{number}", f"local-{number}")


def _reported(dice, name, nodes):
    yield from claims.reporting_class(name, **{node: dice.choice((10, 100)) for node in nodes})
    yield claims.claim("reported", dice.choice((5, 50)), storageClassName=name)
    yield claims.claiming("reported", "reported")


def _devices(dice, name, nodes):
    driver = f"{name}.example.com"
    yield claims.device_class(driver)
    for node in nodes:
        yield claims.device_slice(node, *dice.choices(("a", "b"), k=dice.randint(1, 3)), driver=driver)
    selector = dice.choice(("", f'device.attributes["{driver}"].model == "a"'))
    for number in range(dice.randint(1, 3)):
        yield claims.device_claim(f"gpu-{number}", dice.choice((1, 1, 2)), selector, driver)
        yield claims.claiming(f"gpu-{number}", devices=[f"gpu-{number}"])


def _defaulted(dice, _name, _nodes):
    yield claims.limit_range(defaultRequest={"cpu": dice.choice(("700m", "1500m"))})
    yield from (claims.claiming(f"defaulted-{number}", cpu="") for number in range(3))


def _nominated(_dice, _name, nodes):
    for node in nodes[-1:]:
        victim = claims.claiming("victim", cpu="900m", nodeName=node)
        victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        yield victim
        yield claims.claiming("nominated", cpu="700m") | {"status": {"nominatedNodeName": node}}
