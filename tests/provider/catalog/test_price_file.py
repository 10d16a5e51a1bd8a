import pytest

from tenon.model.errors import InvalidInput
from tenon.provider.catalog.price_file import parse_prices

HEAD = "instance_type,on_demand_usd_per_hour\n"


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"{HEAD}m5.large,0.096\n".encode(), id="plain"),
        pytest.param(f"{HEAD}m5.large,0.096\n".replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(f"{HEAD}m5.large,0.096".encode("utf-16"), id="UTF-16"),
        pytest.param(
            b"Prices\ninstance_type;on_demand_usd_per_hour\nm5.large;0,096\n;\n", id="a spreadsheet"
        ),
        pytest.param(
            b'note,on_demand_usd_per_hour,instance_type\nx,"$0.096", m5.large \n', id="other columns"
        ),
    ],
)
def test_prices_are_read_as_people_save_them(content):
    assert parse_prices(content, "p.csv") == {"m5.large": 0.096}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("m5.large,0.096\n", "p.csv:1: needs a header", id="no header"),
        pytest.param(HEAD, "p.csv: holds no prices", id="no rows"),
        pytest.param(f"{HEAD}m5.large,0\n", "p.csv:2: on_demand_usd_per_hour: '0'", id="free"),
        pytest.param(f"{HEAD}m5.large,nan\n", "p.csv:2: on_demand_usd_per_hour: 'nan'", id="not a number"),
        pytest.param(f"{HEAD}m5.large,0,096\n", "p.csv:2: .*more cells", id="an ambiguous comma"),
        pytest.param(f"{HEAD}m5.large,1\nm5.large,2\n", "p.csv:3: .*two prices", id="listed twice"),
        pytest.param(f"{HEAD}large,1\n", "p.csv:2: instance_type", id="not a type"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(content, message):
    with pytest.raises(InvalidInput, match=message):
        parse_prices(content.encode(), "p.csv")
