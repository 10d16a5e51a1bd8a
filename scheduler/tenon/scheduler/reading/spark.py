"""The pod templates that Spark works out from an application's cores, memory and configuration."""

import re
from typing import Any

from tenon.model.errors import InvalidInput
from tenon.model.quantity import parse_milli
from tenon.scheduler.reading.fields import INT32, Fields
from tenon.scheduler.reading.grafts import Grafted
from tenon.scheduler.reading.pod_sets import POD_FIELDS

# A field by its mapping and key.
Setting = tuple[Fields, str]

_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgtp])i?b?|(b))?")
_FACTOR = re.compile(r"[0-9]{0,3}\.?[0-9]{1,9}")
_MIB = 1024**2
_LEAST_OVERHEAD_MIB = 384


def with_templates(app: Fields) -> Fields:
    """The application's spec, with a whole `template` for the driver and the executors."""
    conf, dynamic = app.child("sparkConf"), app.child("dynamicAllocation")
    counts = [_first((app.child("executor"), "instances"), (conf, "spark.executor.instances"))]
    executors: dict[str, Any] = {}
    switch = _first((dynamic, "enabled"), (conf, "spark.dynamicAllocation.enabled"))
    is_dynamic = bool(switch and switch[0].flag(switch[1]))
    if is_dynamic:
        initial, least, most = (
            _first((dynamic, key), (conf, f"spark.dynamicAllocation.{key}"))
            for key in ("initialExecutors", "minExecutors", "maxExecutors")
        )
        counts += (initial, least)
        executors["maxExecutors"] = most[0].integer(most[1]) if most else INT32
    given = (fields.integer(key) for fields, key in filter(None, counts))
    executors["instances"] = max(given, default=0 if is_dynamic else 1)
    return Grafted(
        app,
        {"dynamicAllocation": {"enabled": is_dynamic}, "suspend": app.flag("suspend")},
        driver=Grafted(app.child("driver"), {}, template=_template(app, "driver")),
        executor=Grafted(app.child("executor"), executors, template=_template(app, "executor")),
    )


def _first(*settings: Setting) -> Setting | None:
    return next(((fields, key) for fields, key in settings if fields.has(key)), None)


def _template(app: Fields, role: str) -> Fields:
    own, conf = app.child(role), app.child("sparkConf")
    cores = _first(
        (own, "coreRequest"),
        (conf, f"spark.kubernetes.{role}.request.cores"),
        (own, "cores"),
        (conf, f"spark.{role}.cores"),
    )
    limits = {"memory": f"{_memory_mib(app, role)}Mi"}
    if own.has("coreLimit"):
        limits["cpu"] = _quantity(own, "coreLimit")
    if own.has("gpu"):
        limits[own.child("gpu").required_text("name")] = str(own.child("gpu").integer("quantity"))
    resources = {"requests": {"cpu": _quantity(*cores) if cores else "1"}, "limits": limits}
    base = own.child("template").child("spec")
    # Spark fills in the template's container of its own name, or else the first.
    listed = base.children("containers")
    others = [found for found in listed if found.text("name") != f"spark-kubernetes-{role}"]
    others = others[1:] if len(others) == len(listed) else others
    selector = base.labels("nodeSelector") | app.labels("nodeSelector") | own.labels("nodeSelector")
    for prefix in ("spark.kubernetes.node.selector.", f"spark.kubernetes.{role}.node.selector."):
        selector |= {key.removeprefix(prefix): conf.text(key) for key in conf.data if key.startswith(prefix)}
    spec = Grafted(
        own,
        base.data | own.only(POD_FIELDS).data | {"nodeSelector": selector},
        containers=[Grafted(own, {"resources": resources}), *others, *own.children("sidecars")],
        initContainers=base.children("initContainers") + own.children("initContainers"),
    )
    labels = own.child("template").child("metadata").labels("labels") | own.labels("labels")
    return Grafted(own, {"metadata": {"labels": labels}}, spec=spec)


def _memory_mib(app: Fields, role: str) -> int:
    own, conf = app.child(role), app.child("sparkConf")
    heap = _mebibytes(_first((own, "memory"), (conf, f"spark.{role}.memory")), 1024)
    # Python and R keep their data outside the heap.
    factor = 0.4 if app.text("type") in ("Python", "R") else 0.1
    if setting := _first(
        (conf, f"spark.{role}.memoryOverheadFactor"),
        (app, "memoryOverheadFactor"),
        (conf, "spark.kubernetes.memoryOverheadFactor"),
    ):
        fields, key = setting
        if not _FACTOR.fullmatch(fields.text(key)):
            raise fields.error("expected a number such as 0.1", key)
        factor = float(fields.text(key))
    overhead = _first((own, "memoryOverhead"), (conf, f"spark.{role}.memoryOverhead"))
    total = heap + _mebibytes(overhead, max(int(heap * factor), _LEAST_OVERHEAD_MIB))
    if role == "executor" and app.text("type") == "Python":
        total += _mebibytes(_first((conf, "spark.executor.pyspark.memory")), 0)
    if role == "executor" and conf.flag("spark.memory.offHeap.enabled"):
        total += _mebibytes(_first((conf, "spark.memory.offHeap.size")), 0, bare_unit=1)
    return total


def _mebibytes(setting: Setting | None, default: int, bare_unit: int = _MIB) -> int:
    """Sizes are written as for the JVM, where `m` is a mebibyte."""
    if setting is None:
        return default
    fields, key = setting
    size = _SIZE.fullmatch(fields.text(key).strip().lower())
    if not size:
        raise fields.error("expected a size such as 512m or 4g", key)
    unit = size[2] or size[3]
    return int(size[1]) * (1 << 10 * "bkmgtp".index(unit) if unit else bare_unit) // _MIB


def _quantity(fields: Fields, key: str) -> str:
    try:
        return f"{parse_milli(fields.text(key))}m"
    except InvalidInput as error:
        raise fields.error(error.problem, key) from None
