import pytest

from tenon.provider.catalog.estimate import estimate_price
from tests.support.hardware import all_hardware, hardware


@pytest.mark.parametrize(
    ("name", "price"),
    [
        pytest.param("m5.large", 0.096, id="Intel"),
        pytest.param("m7g.large", 0.0816, id="Graviton"),
        pytest.param("m6a.large", 0.0864, id="AMD threads"),
        pytest.param("m7a.large", 0.1159, id="AMD cores"),
        pytest.param("t3.nano", 0.0052, id="burstable"),
        pytest.param("m5d.large", 0.113, id="SSD"),
        pytest.param("i7i.large", 0.1888, id="SSD in bulk"),
        pytest.param("m6in.large", 0.1392, id="a faster network"),
        pytest.param("g5g.xlarge", 0.42, id="GPU"),
        pytest.param("g6f.2xlarge", 0.475, id="share of a GPU"),
        pytest.param("inf2.xlarge", 0.7582, id="Neuron"),
    ],
)
def test_the_estimate_is_near_the_list_price(name, price):
    assert estimate_price(hardware(name)) == pytest.approx(price, rel=0.15)


@pytest.mark.parametrize(
    "families",
    ["c6g c7g c6a c6i c7i c7a c6in", "m6g m7g m5a m7i-flex m7i m7a", "r6g r5a r5 r4", "t4g t3a t3"],
)
def test_families_rank_as_their_list_prices_do(families):
    prices = [estimate_price(hardware(f"{family}.xlarge")) for family in families.split()]
    assert prices == sorted(set(prices))


def test_a_gpu_that_is_not_known_is_not_free():
    gpu = {"Name": "Next", "Manufacturer": "NVIDIA", "Count": 1, "MemoryInfo": {"SizeInMiB": 81920}}
    assert (
        estimate_price(hardware("m5.large", GpuInfo={"Gpus": [gpu]}))
        > estimate_price(hardware("m5.large")) + 1
    )


def test_every_type_has_an_estimate():
    assert min(map(estimate_price, all_hardware())) > 0
