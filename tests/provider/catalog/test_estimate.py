import pytest

from tenon.provider.catalog.estimate import estimate_price
from tests.support.hardware import all_hardware, hardware


@pytest.mark.parametrize(
    ("name", "price"),
    [
        pytest.param("m5.large", 2 * 0.0398 + 8 * 0.00413, id="Intel"),
        pytest.param("m7g.large", 2 * 0.0316 + 8 * 0.00413, id="Graviton"),
        pytest.param("m6a.large", 2 * 0.0290 + 8 * 0.00413, id="AMD threads"),
        pytest.param("m7a.large", 2 * 0.0443 + 8 * 0.00413, id="AMD cores"),
        pytest.param("t3.nano", 0.5 * 0.0094, id="burstable types pay for memory alone"),
        pytest.param("m5d.large", 2 * 0.0398 + 8 * 0.00413 + 75 * 0.0000913, id="SSD"),
        pytest.param("h1.2xlarge", 8 * 0.0398 + 32 * 0.00413 + 2000 * 0.0000107, id="HDD"),
        pytest.param("g5g.xlarge", 4 * 0.0316 + 8 * 0.00413 + 0.237, id="GPU"),
        pytest.param(
            "g6f.large", 2 * 0.0290 + 8 * 0.00413 + 100 * 0.0000913 + 0.491 / 8, id="share of a GPU"
        ),
        pytest.param("inf2.xlarge", 4 * 0.0290 + 16 * 0.00413 + 0.353, id="Neuron"),
    ],
)
def test_the_estimate_adds_up_a_types_parts(name, price):
    assert estimate_price(hardware(name)) == pytest.approx(price)


def test_a_gpu_that_is_not_known_is_not_free():
    gpu = {"Name": "Next", "Manufacturer": "NVIDIA", "Count": 1, "MemoryInfo": {"SizeInMiB": 81920}}
    assert (
        estimate_price(hardware("m5.large", GpuInfo={"Gpus": [gpu]}))
        > estimate_price(hardware("m5.large")) + 1
    )


def test_every_type_has_an_estimate():
    assert min(map(estimate_price, all_hardware())) > 0
