"""China's prices come in yuan, and are never compared with dollars as they are."""

import pytest

from tenon.model.clock import Clock
from tenon.model.cluster import Cluster
from tenon.model.frozen import FrozenMap
from tenon.provider.aws.clients import Clients
from tenon.provider.catalog.prices import YUAN_PER_DOLLAR
from tenon.provider.cloud import Cloud
from tenon.provider.settings import ProviderSettings
from tenon.sandbox.aws import Sandbox
from tests.support.cloud import World


def prices_in(region, given=None):
    """m5.large's price and whether it is an estimate, by capacity type. AWS lists 0.7 on demand."""
    clients = Clients(Sandbox({"m5.large": 0.7}).session())
    clients.region = region
    catalog = Cloud(clients, Clock(), ProviderSettings(prices=given), Cluster(*[""] * 6)).catalog
    catalog.region = World(families=("m5",)).cloud.catalog.region
    catalog.prices.refresh_on_demand()
    catalog.prices.refresh_spot()
    (large,) = (found for found in catalog.plain_view().types if found.name == "m5.large")
    return {
        offering.capacity_type: (offering.price_per_hour, offering.price_is_estimate)
        for offering in large.offerings
        if offering.zone == "us-east-1a"
    }


def test_yuan_become_dollars_that_are_marked_as_estimates():
    listed = prices_in("us-east-1")
    assert listed["on-demand"] == (0.7, False)
    assert prices_in("cn-north-1") == {
        capacity_type: (pytest.approx(amount / YUAN_PER_DOLLAR, abs=1e-6), True)
        for capacity_type, (amount, _) in listed.items()
    }


def test_the_users_own_prices_are_dollars_in_china_too():
    prices = prices_in("cn-north-1", FrozenMap({"m5.large": 0.11}))
    assert prices["on-demand"] == (0.11, False)
    assert prices["spot"] == prices_in("cn-north-1")["spot"]
