"""Windows and dedicated hardware have prices of their own."""

import pytest

from tenon.model import labels
from tenon.model.errors import InvalidInput
from tenon.model.frozen import FrozenMap
from tenon.model.requirements import parse_selector
from tenon.provider import parse_platform_prices, parse_prices
from tenon.provider.aws.clients import Clients
from tenon.provider.cloud import Cloud
from tenon.provider.settings import ProviderSettings
from tests.support.cloud import World
from tests.support.manifests import make_class

LINUX, WINDOWS = make_class(), make_class(alias="windows2022@latest")
DEDICATED = parse_selector(f"{labels.TENANCY}=dedicated")
FILE = b"""instance_type,on_demand_usd_per_hour,windows_usd_per_hour,dedicated_usd_per_hour
m5.large,0.096,0.2,0.102
m5.xlarge,0.192,,
"""


def price(cloud, name, node_class, requirements=(), capacity_type="on-demand"):
    offerings = cloud.view(node_class, requirements).named(name).offerings
    found = {(o.price_per_hour, o.price_is_estimate) for o in offerings if o.capacity_type == capacity_type}
    return found.pop() if found else None


def test_the_files_own_columns_win_and_what_it_lacks_is_an_estimate():
    cloud = World(
        prices=parse_prices(FILE, "p.csv"), platform_prices=parse_platform_prices(FILE, "p.csv")
    ).cloud
    assert price(cloud, "m5.large", LINUX) == (0.096, False)
    assert price(cloud, "m5.large", WINDOWS) == (0.2, False)
    assert price(cloud, "m5.large", LINUX, DEDICATED) == (0.102, False)
    assert price(cloud, "m5.xlarge", WINDOWS) == (0.376, True)
    assert price(cloud, "m5.xlarge", WINDOWS, DEDICATED) == (0.3952, True)
    assert price(cloud, "m5.large", WINDOWS, capacity_type="spot") == (0.1256, True)


def test_a_bad_cell_names_its_column():
    with pytest.raises(InvalidInput, match=r"p\.csv:3: windows_usd_per_hour"):
        parse_platform_prices(FILE.replace(b"0.192,,", b"0.192,free,"), "p.csv")


def test_aws_is_asked_only_once_a_platform_is_needed_and_what_it_leaves_out_is_not_sold():
    world = World(prices=FrozenMap({"m5.large": 0.096, "m5.xlarge": 0.192}))
    world.aws.pricing.other_prices = {("Windows", "Shared"): {"m5.large": 0.188}}
    cloud = Cloud(Clients(world.aws.session()), world.clock, ProviderSettings(), world.cloud.cluster)
    cloud.catalog.region = world.cloud.catalog.region
    cloud.catalog.prices.load()
    assert price(cloud, "m5.large", LINUX) == (0.096, False)
    before = world.aws.calls["pricing:GetProducts"]
    assert (price(cloud, "m5.large", WINDOWS), price(cloud, "m5.xlarge", WINDOWS)) == ((0.188, False), None)
    assert world.aws.calls["pricing:GetProducts"] == before + 2
    assert price(cloud, "m5.large", LINUX, DEDICATED) == (0.1056, True)
