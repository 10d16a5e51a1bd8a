"""A shifted zone and dead hardware, under Karpenter's real core."""

from tests.support.karpenter import karpenter_cluster, on
from tests.support.live_cluster import small_pool
from tests.support.manifests import class_manifest
from tests.support.programs import eventually

PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}


def test_a_dead_node_is_kept_during_a_shift_and_then_goes_in_spite_of_its_pods():
    with karpenter_cluster() as live:
        live.start(class_manifest(), small_pool("web"))
        live.deploy("web", 1, min_available=1, nodeSelector=on("web"), annotations=PROTECTED)
        ((node, instance),) = live.living().items()

        def annotations():
            return live.nodes()[node]["metadata"]["annotations"]

        live.aws.shift_zone("us-east-1a")
        live.aws.interrupt("status-check-failed", instance.id)
        live.restart()
        eventually(lambda: PROTECTED.items() <= annotations().items(), "the annotation")
        eventually(lambda: live.events("InterruptionHeldBack", node), "the Event")
        assert not any("deletionTimestamp" in claim["metadata"] for claim in live.claims().values())

        live.aws.end_shifts()
        live.restart()
        eventually(lambda: PROTECTED.keys().isdisjoint(annotations()), "the annotation to go")
        live.wait_until_gone(node, seconds=120)
        assert node not in live.living()
