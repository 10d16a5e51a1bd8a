"""Made-up answers of any size, for the tests of how they are shown."""

import random

from tenon.v1 import scheduler_pb2 as pb

_SIZES = {"large": 2, "xlarge": 4, "2xlarge": 8, "8xlarge": 32, "48xlarge": 192}


def _node(name, chance, text, fullest):
    size, cpus = chance.choice(list(_SIZES.items()))
    return pb.Node(
        name=text(name),
        node_pool=text(chance.choice(["default", "batch"])),
        instance_type=text(f"m7i.{size}"),
        zone=text("us-east-1a"),
        capacity_type=text(chance.choice(["spot", "on-demand"])),
        price_per_hour=0.05 * cpus,
        allocatable={"cpu": str(cpus), "memory": f"{4 * cpus}Gi"},
        resources={"cpu": f"{int(cpus * chance.uniform(300, 1000) * fullest)}m", "memory": f"{cpus}Gi"},
    )


def _change(count, text):
    """Of each ten nodes the first is held, the next three stay, and six become two."""
    chance = random.Random(count)
    before = [_node(f"ip-10-0-{n // 250}-{n % 250}.ec2.internal", chance, text, 0.7) for n in range(count)]
    added = [_node(f"new-{n}", chance, text, 1) for n in range(count // 5)]
    after = [node for n, node in enumerate(before) if n % 10 < 4] + added
    reason = text("the pod shop/db-0 has the annotation `karpenter.sh/do-not-disrupt`")
    return {
        "nodes": before,
        "nodes_after": after,
        "current_per_hour": sum(node.price_per_hour for node in before),
        "after_per_hour": sum(node.price_per_hour for node in after),
        "blocked": [pb.BlockedNode(node=node.name, reason=reason) for node in before[::10]],
        "warnings": [text("a warning")],
        "price_is_estimate": True,
    }


def _pods(text):
    return [
        pb.UnschedulablePod(pod=text("shop/huge-0"), reason=text("too large"), cause=pb.CAUSE_NO_CAPACITY)
    ]


def _bill(nodes, text):
    def lines(field):
        prices = {}
        for node in nodes:
            prices.setdefault(getattr(node, field), []).append(node.price_per_hour)
        return [
            pb.BillLine(name=name, per_hour=sum(own), idle_per_hour=sum(own) / 4, nodes=len(own))
            for name, own in prices.items()
        ]

    total = sum(node.price_per_hour for node in nodes)
    return pb.Bill(
        idle_per_hour=total / 4,
        by_pool=lines("node_pool"),
        by_capacity_type=lines("capacity_type"),
        unused_commitment_per_hour=total / 8,
        by_commitment=[pb.BillLine(name=text("compute"), per_hour=total / 2, idle_per_hour=total / 8)],
        by_namespace=[pb.BillLine(name=text(f"team-{n}"), per_hour=total / 20) for n in range(15)],
    )


def savings_reply(count, text=str):
    """`text` is applied to every name and reason."""
    reply = pb.SavingsResponse(**_change(count, text), unschedulable=_pods(text))
    reply.lower_bound_per_hour = 0.9 * reply.after_per_hour
    reply.current.CopyFrom(_bill(reply.nodes, text))
    reply.after.CopyFrom(_bill(reply.nodes_after, text))
    added = reply.nodes_after[4 * count // 10 :]
    for n in range(count // 10):
        old, new = reply.nodes[10 * n + 4 : 10 * n + 10], added[2 * n : 2 * n + 2]
        saving = sum(node.price_per_hour for node in old) - sum(node.price_per_hour for node in new)
        reply.steps.add(
            remove_nodes=[node.name for node in old], add_nodes=new, saving_per_hour=saving, pods=40
        )
    return reply


def diff_reply(count, text=str):
    reply = pb.DiffResponse(
        **_change(count, text), stranded=_pods(text), already_stranded=_pods(text), wave_minutes=5
    )
    for n, node in enumerate(reply.nodes):
        drift = {"node": node.name, "node_pool": node.node_pool, "reason": text("AMIDrift")}
        if n % 10 == 1:
            reply.already_drifted.add(**drift, detail=text("an older image"))
        elif n % 10 not in (2, 3, 9):
            reply.instances.add(**drift, detail=text("the class now selects `ami-0123456789abcdef0`"))
    reply.removed_pools.add(name=text("legacy"), nodes=[node.name for node in reply.nodes[9::10]])
    reply.rolls.add(node_pool=text("default"), nodes=count // 2, held=count // 10, waves=19, minutes=95)
    return reply
