"""Capacity reservations from launch to end, under each core, on a real control plane."""

from datetime import UTC, datetime, timedelta

from tenon.model import labels
from tenon.sandbox.reserving import Wanted, cancel, reserve
from tests.support.karpenter import karpenter_cluster, on
from tests.support.live_cluster import small_pool
from tests.support.manifests import class_manifest, pool_manifest, requirement
from tests.support.programs import eventually
from tests.support.server import tenon

ZONE, OURS = "us-east-1a", {"team": "ours"}
SELECTING = class_manifest(capacityReservationSelectorTerms=[{"tags": OURS}])


def pool(name="default", types=("m5.large",), **fields):
    bought = requirement(labels.CAPACITY_TYPE, "reserved", "on-demand")
    allowed = [bought, requirement(labels.INSTANCE_TYPE, *types), requirement(labels.ZONE, ZONE)]
    return pool_manifest(name, requirements=allowed, **fields)


def values(objects, key):
    return sorted(own["metadata"]["labels"].get(key, "") for own in objects.values())


def test_load_moves_onto_a_reservation_and_is_relabelled_when_it_is_cancelled(live):
    where = ("--sandbox-url", live.aws.url)
    reservation = tenon("sandbox", "reserve", "m5.large", "--tag", "team=ours", *where).stdout.strip()
    live.start(pool(disruption={"consolidateAfter": "Never"}), SELECTING, flags=["--disruption=act"])
    (old,) = live.grow(1, "on-demand")
    live.deploy("web", 1, millicores=1500)
    live.edit(pool())
    live.wait_until_gone(old)
    assert values(live.nodes(), labels.RESERVATION_ID) == [reservation]

    before = live.living().keys()
    assert tenon("sandbox", "cancel-reservation", reservation, *where).returncode == 0
    live.restart()
    eventually(lambda: values(live.nodes(), labels.CAPACITY_TYPE) == ["on-demand"], "the Node's new labels")
    assert (values(live.nodes(), labels.RESERVATION_ID), live.living().keys()) == ([""], before)


def test_a_node_is_drained_before_its_block_ends(live):
    end = datetime.now(UTC) + timedelta(minutes=40, seconds=25)
    reserve(live.aws.session().client("ec2"), Wanted("p5.48xlarge", ZONE, 1, "capacity-block", end, OURS))
    live.start(pool(types=["p5.48xlarge"]), SELECTING, flags=["--handle-interruptions"])
    (node,) = live.grow(1, "reserved")
    live.deploy("training", 1)
    live.wait_until_gone(node)
    eventually(lambda: live.events("ReservationEnding", node) and live.events("Drained", node), "its Events")


def test_the_real_core_gets_reservations_partitions_and_tenancies():
    spread = {"topologyKey": labels.PARTITION, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "broker"}}
    with karpenter_cluster() as live:
        ec2 = live.aws.session().client("ec2")
        reservation = reserve(ec2, Wanted("m5.large", ZONE, 2, tags=OURS))
        partitioned = class_manifest("partitioned", placementGroupSelector={"name": "sandbox-partition"})
        others = small_pool("partitioned", node_class="partitioned"), small_pool("any")
        live.start(SELECTING, partitioned, pool(), *others)
        live.deploy("web", 3, millicores=1500, nodeSelector=on("default"), wait=False)
        live.deploy("ledger", 1, nodeSelector=on("any", **{labels.TENANCY: "dedicated"}), wait=False)
        live.deploy(
            "broker", 3, nodeSelector=on("partitioned"), topologySpreadConstraints=[spread], wait=False
        )
        for name, count in (("web", 3), ("ledger", 1), ("broker", 3)):
            live.wait_until_ready(name, count)
        assert values(live.claims("default"), labels.RESERVATION_ID) == ["", reservation, reservation]
        assert values(live.claims("partitioned"), labels.PARTITION) == ["1", "2", "3"]
        tenancies = [own.placement.get("Tenancy", "default") for own in live.instances()]
        assert sorted(tenancies) == ["dedicated", *["default"] * 6]
        (listed,) = live.objects("EC2NodeClass")["default"]["status"]["capacityReservations"]
        assert listed["id"] == reservation

        cancel(ec2, reservation)
        live.restart()
        eventually(lambda: set(values(live.claims(), labels.CAPACITY_TYPE)) == {"on-demand"}, "new labels")
        eventually(lambda: set(values(live.nodes(), labels.CAPACITY_TYPE)) == {"on-demand"}, "new labels")
        assert len(live.instances()) == len(live.living()) == 7
