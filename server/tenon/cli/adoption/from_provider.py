"""Takes over the instances and classes of Karpenter's own AWS provider. Their NodeClaims stay as they are."""

from collections.abc import Sequence
from functools import partial

from tenon.cli.adoption import stock
from tenon.cli.adoption.objects import (
    CLASSES,
    ClusterObjects,
    annotations_of,
    class_name_of,
    finalizers_of,
    is_deleted,
    is_observed,
    labels_of,
    name_of,
    true_condition,
)
from tenon.cli.adoption.plan import OBSTACLES, Item, Plan
from tenon.kube.client import Object
from tenon.kube.manifests import PROVIDER_FINALIZER, TENON_FINALIZER
from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.model.node_claims import launch_name
from tenon.model.quantity import EFA
from tenon.model.taints import Taint
from tenon.provider import Adoption, StockClaim, TaggedInstance


def adopt_from_provider(
    plan: Plan, aws: Adoption, instances: Sequence[TaggedInstance], objects: ClusterObjects
) -> None:
    in_use, held = {found.instance.node_class for found in instances if found.is_tenons}, set()
    for found in (found for found in instances if not found.is_tenons):
        item = partial(Item, "instance", found.instance.id, "karpenter")
        if not (claim := objects.claim_by_provider_id.get(found.instance.provider_id)):
            plan.items.append(item("leave", detail="no NodeClaim names it; Karpenter would terminate it"))
            continue
        try:
            node_class = objects.node_class(class_name_of(claim), labels_of(claim))
            stated = _stock_claim(claim, objects)
            added = aws.tags_to_adopt(found, stated, node_class)
        except OBSTACLES as error:
            held.add(class_name_of(claim))
            plan.items.append(item("leave", name_of(claim), str(error)))
            continue
        in_use.add(node_class.name)
        reason = stated.drift_reason or true_condition(claim, "Drifted").get("reason")
        plan.items.append(item("adopt", name_of(claim), f"drifted already: {reason}" if reason else ""))
        plan.writes.append(partial(aws.tag, [found.instance.id], added))
    for name, raw in objects.classes.items():
        if PROVIDER_FINALIZER in finalizers_of(raw):
            _pass_class(plan, objects, raw, is_held=name in held, is_in_use=name in in_use)


def _stock_claim(claim: Object, objects: ClusterObjects) -> StockClaim:
    spec, uid, own_labels = claim["spec"], claim["metadata"]["uid"], labels_of(claim)
    drifted = true_condition(claim, "Drifted")
    reason = drifted["reason"] if drifted.get("reason") in stock.DRIFT_REASONS else ""
    # The condition shows one reason, and a pool's drift comes first.
    if _has_other_hash(claim, objects.classes[class_name_of(claim)]):
        reason = stock.CLASS_DRIFT
    return StockClaim(
        launch_name(name_of(claim), uid),
        uid,
        FrozenMap(own_labels),
        tuple(Taint(own["key"], own.get("value", ""), own["effect"]) for own in spec.get("taints", ())),
        has_efa=EFA in spec.get("resources", {}).get("requests", ()),
        has_inline_pool=own_labels.get(labels.NODE_POOL) not in objects.pools,
        is_registered=bool(true_condition(claim, "Registered")),
        is_drifted=bool(drifted or reason),
        drift_reason=reason,
    )


def _has_other_hash(claim: Object, node_class: Object) -> bool:
    stamped, current = annotations_of(claim), annotations_of(node_class)
    if not all(
        key in own for key in (stock.CLASS_HASH, stock.CLASS_HASH_VERSION) for own in (stamped, current)
    ):
        return False
    is_comparable = stamped[stock.CLASS_HASH_VERSION] == current[stock.CLASS_HASH_VERSION]
    return is_comparable and stamped[stock.CLASS_HASH] != current[stock.CLASS_HASH]


def _pass_class(plan: Plan, objects: ClusterObjects, raw: Object, *, is_held: bool, is_in_use: bool) -> None:
    def patch(current: Object) -> Object:
        others = [own for own in finalizers_of(current) if own not in (PROVIDER_FINALIZER, TENON_FINALIZER)]
        return {"metadata": {"finalizers": [*others, TENON_FINALIZER] if is_in_use else others}}

    item = partial(Item, "class", name_of(raw), "karpenter")
    try:
        objects.node_class(name_of(raw), {})
        if is_held:
            raise InvalidInput("one of its instances is left")
        if is_deleted(raw) and is_in_use:
            raise InvalidInput("it is being deleted; run this again once its instances are gone")
    except OBSTACLES as error:
        plan.items.append(item("leave", detail=str(error)))
        return
    unseen = "Karpenter has not seen its last edit, which will drift no adopted node"
    plan.items.append(item("adopt", detail="" if is_observed(raw) or not is_in_use else unseen))
    plan.writes.append(partial(objects.update, f"{CLASSES}/{name_of(raw)}", patch))
