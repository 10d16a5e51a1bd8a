import pytest

from tenon.model.cluster import dns_address
from tenon.model.errors import InvalidInput


@pytest.mark.parametrize(
    ("cidr", "address"),
    [
        pytest.param("172.20.0.0/16", "172.20.0.10", id="IPv4"),
        pytest.param("fd30:1c53:5f8a::/108", "fd30:1c53:5f8a::a", id="IPv6"),
    ],
)
def test_dns_is_the_tenth_address(cidr, address):
    assert dns_address(cidr) == address


@pytest.mark.parametrize("cidr", ["", "10.0.0.0", "10.0.0.0/30", "cluster.local"])
def test_a_range_without_one_names_the_flag(cidr):
    with pytest.raises(InvalidInput, match=r"^--cluster-cidr: "):
        dns_address(cidr)
