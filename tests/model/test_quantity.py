import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenon.model.errors import InvalidInput
from tenon.model.quantity import Resources, format_amount, parse_amount, parse_milli


@pytest.mark.parametrize(
    ("resource", "value", "amount"),
    [
        pytest.param("cpu", "250m", 250, id="millicores"),
        pytest.param("cpu", 0.1, 100, id="a float is read as written"),
        pytest.param("cpu", 2, 2000, id="an integer"),
        pytest.param("cpu", ".5", 500, id="no whole part"),
        pytest.param("cpu", "1n", 1, id="rounded up to a millicore"),
        pytest.param("memory", "1.5Gi", 3 * 2**29, id="binary suffix"),
        pytest.param("memory", "1G", 10**9, id="decimal suffix"),
        pytest.param("memory", "1E", 10**18, id="E alone is exa"),
        pytest.param("memory", "12E3", 12000, id="E with digits is an exponent"),
        pytest.param("memory", "400m", 1, id="rounded up to a byte"),
        pytest.param("pods", "-0", 0, id="negative zero"),
    ],
)
def test_a_quantity_is_read_exactly(resource, value, amount):
    assert parse_amount(resource, value) == amount


@pytest.mark.parametrize(
    "value",
    ["", ".", "Gi", "1GB", "1K", "1 Gi", "1,5", "\u0661", "-1", "1e99", True, None, [1], float("inf")],
    ids=repr,
)
def test_what_is_no_quantity_is_refused(value):
    with pytest.raises(InvalidInput):
        parse_milli(value)


@settings(max_examples=300)
@given(st.text("0123456789+-.eEiKMGmn ", max_size=12) | st.floats() | st.integers())
def test_any_input_is_an_amount_that_fits_64_bits_or_is_refused(value):
    try:
        amount = parse_amount("memory", value)
    except InvalidInput:
        return
    assert 0 <= amount < 2**63


@given(
    st.sampled_from(["cpu", "memory", "pods"]),
    st.integers(0, 9999),
    st.sampled_from([1, 10**3, 10**9, 2**20, 2**40]),
)
def test_an_amount_reads_back_as_it_was_written(resource, count, unit):
    assert parse_amount(resource, format_amount(resource, count * unit)) == count * unit


def test_resources_treat_absent_as_zero():
    node = Resources.parse({"cpu": "300m", "memory": "1Gi"})
    pod = Resources.parse({"cpu": 0.1})
    assert node.holds(pod + pod + pod + {"a.io/b": 0})
    assert not node.holds({"a.io/b": 1})
    assert (node - {"cpu": 900, "pods": 1}).formatted() == {"cpu": "0", "memory": "1Gi"}


def test_resources_are_a_frozen_value():
    resources = Resources({"cpu": 1})
    with pytest.raises(TypeError):
        resources["cpu"] = 2
    assert {resources: "found"}[pickle.loads(pickle.dumps(resources))] == "found"


def test_a_bad_amount_is_named():
    with pytest.raises(InvalidInput, match=r"^requests\.memory: '1GB' is not a quantity"):
        Resources.parse({"memory": "1GB"}, "requests")
