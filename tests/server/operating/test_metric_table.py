"""docs/operating.md lists every metric as the code has it."""

import gc
import importlib
import pkgutil
import re

from prometheus_client import Counter, Histogram
from prometheus_client.metrics import MetricWrapperBase

from tenon import controllers, kube, nodegroups, provider, runtime, server
from tests.support.server import ROOT

PAGE = (ROOT / "docs/operating.md").read_text()


def defined():
    """Labels and whether it is a histogram, by name. A registry tells no labels before their first use."""
    for package in (controllers, kube, nodegroups, provider, runtime, server):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    return {
        each._name + "_total" * isinstance(each, Counter): (
            list(each._labelnames),
            isinstance(each, Histogram),
        )
        for each in gc.get_objects()
        if issubclass(type(each), MetricWrapperBase)
    }


def test_the_table_is_complete_and_the_alerts_name_real_metrics():
    rows = re.findall(r"^\| `(tenon_\w+)` \|(.*?)\|(.*)\|$", PAGE, re.MULTILINE)
    table = {name: (re.findall(r"\w+", labels), "Histogram" in meaning) for name, labels, meaning in rows}
    assert table == defined()
    assert set(re.findall(r"tenon_\w+", PAGE)) == set(table)
