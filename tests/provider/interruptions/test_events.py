import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenon.model.errors import InvalidInput
from tenon.provider.interruptions.events import read_notices
from tenon.provider.interruptions.history import History
from tests.provider.interruptions.bodies import (
    INSTANCE,
    event,
    health,
    rebalance,
    spot,
    state_change,
    through_sns,
)

NOON = "2030-01-01T12:00:00Z"
SENT = datetime(2030, 1, 1, 13, tzinfo=UTC)
OTHER = "i-0000000000000000f"
CHANGE, STARTS = "scheduled-change:15f2fe47:20320605T151009Z", "2032-06-05T15:10:09Z"


@pytest.mark.parametrize("wrap", [pytest.param(str, id="bare"), pytest.param(through_sns, id="through SNS")])
@pytest.mark.parametrize(("body", "key", "deadline"), [
    pytest.param(spot(time=NOON), "spot-interruption", "2030-01-01T12:02:00Z", id="spot gives two minutes"),
    pytest.param(spot(time="soon"), "spot-interruption", "2030-01-01T13:02:00Z", id="a bad time is no loss"),
    pytest.param(rebalance(), "rebalance-recommendation", None, id="a rebalance has no deadline"),
    pytest.param(state_change("stopping", time=NOON), "state-change:stop", NOON, id="stopping"),
    pytest.param(state_change("stopped", time=NOON), "state-change:stop", NOON, id="stopped"),
    pytest.param(state_change("shutting-down", time=NOON), "state-change:termination", NOON, id="ending"),
    pytest.param(state_change("terminated", time=NOON), "state-change:termination", NOON, id="terminated"),
    pytest.param(health(INSTANCE), CHANGE, STARTS, id="a scheduled change is due at its start"),
    pytest.param(health(INSTANCE, startTime="2032-06-05T17:10:09+02:00"), CHANGE, STARTS, id="RFC 3339"),
    pytest.param(health(f"arn:aws:ec2:us-east-1:1:instance/{INSTANCE}"), CHANGE, STARTS, id="an ARN"),
])  # fmt: skip
def test_ids_and_deadlines_stay_as_they_are(body, key, deadline, wrap):
    (notice,) = read_notices(wrap(body), SENT)
    assert notice.id == f"{INSTANCE}:{key}"
    assert notice.deadline == (deadline and datetime.fromisoformat(deadline))


def test_a_scheduled_change_names_each_instance_once_and_nothing_else():
    notices = read_notices(health(INSTANCE, "vol-0123456789abcdef0", OTHER, INSTANCE), SENT)
    assert [(each.instance_id, each.closed) for each in notices] == [(INSTANCE, False), (OTHER, False)]


@pytest.mark.parametrize("body", [
    pytest.param(health(INSTANCE, statusCode="closed"), id="the event is closed"),
    pytest.param(health(affectedEntities=[{"entityValue": INSTANCE, "status": "RESOLVED"}]), id="resolved"),
])  # fmt: skip
def test_a_change_that_is_over_says_so(body):
    assert [each.closed for each in read_notices(body, SENT)] == [True]


@pytest.mark.parametrize("body", [
    pytest.param(state_change("running"), id="an instance that starts"),
    pytest.param(health(INSTANCE, eventTypeCategory="issue"), id="an outage"),
    pytest.param(health(INSTANCE, service="RDS"), id="another service"),
    pytest.param(health(affectedEntities=None), id="no entity"),
    pytest.param(event("aws.s3", "EC2 Spot Instance Interruption Warning", {}), id="another source"),
])  # fmt: skip
def test_some_events_need_no_action(body):
    assert read_notices(body, SENT) == []


@pytest.mark.parametrize(("body", "field"), [
    pytest.param("{", "body", id="not JSON"),
    pytest.param("[]", "body", id="not an object"),
    pytest.param("{}", "body", id="not an event"),
    pytest.param("[" * 100_000, "body", id="nested without end"),
    pytest.param(through_sns("hello"), "Message", id="text through SNS"),
    pytest.param(spot("i-*"), "detail.instance-id", id="a pattern for an id"),
    pytest.param(health(INSTANCE, startTime="0001-01-01T00:00:00+05:00"), "detail.startTime", id="year 1"),
    pytest.param(health(affectedEntities=7), "detail.affectedEntities", id="a number for entities"),
])  # fmt: skip
def test_a_malformed_message_is_refused_by_field(body, field):
    with pytest.raises(InvalidInput) as caught:
        read_notices(body, SENT)
    assert caught.value.field == field


TIMES = st.datetimes().map(datetime.isoformat) | st.from_regex(
    r"(Sat, )?[0-9]{1,12} (Jun|Feb) [0-9]{1,22} [0-9]{1,12}[:.][0-9]{1,2} (GMT|[+-][0-9]{1,22})",
    fullmatch=True,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | TIMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)
WHOLE = [spot(), rebalance(), state_change("stopped"), health(INSTANCE, OTHER)]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(WHOLE), st.data())
def test_whatever_an_event_holds_only_tenons_errors_come_out(whole, data):
    fields = json.loads(whole)
    for parent, key in data.draw(st.lists(st.sampled_from(list(places(fields))), min_size=1, max_size=3)):
        parent[key] = data.draw(TIMES if key in ("time", "startTime") else VALUES)
    body = json.dumps(fields)
    for text in (body, through_sns(body), body[: data.draw(st.integers(0, len(body)))]):
        with suppress(InvalidInput):
            for notice in read_notices(text, SENT):
                assert History.from_marks(History().acknowledging(notice, SENT).to_marks()).covers(notice)


def test_the_marks_stay_as_they_are():
    history = History()
    for body in (spot(time=NOON), health(INSTANCE, time=NOON)):
        history = history.acknowledging(*read_notices(body, SENT), SENT)
    marks = {"acknowledged": f"spot-interruption@1893503100 {CHANGE}@1893503100", "scheduled-change": CHANGE}
    assert history.to_marks() == marks
    assert History.from_marks(marks) == history


def test_marks_fit_a_tag_and_keep_the_soonest_change_and_the_warning():
    history = History().acknowledging(*read_notices(rebalance(time=NOON), SENT), SENT)
    for day in range(28, 0, -1):
        body = health(INSTANCE, time=NOON, eventArn=str(day), startTime=f"2031-01-{day:02}T00:00:00Z")
        history = history.acknowledging(*read_notices(body, SENT), SENT)
    marks = history.to_marks()
    assert max(map(len, marks.values())) <= 256
    assert "20310101T" in marks["scheduled-change"] and "rebalance-recommendation" in marks["acknowledged"]


def test_damaged_marks_are_read_as_far_as_they_go():
    marks = {"acknowledged": "@ x@y spot-interruption@5", "scheduled-change": CHANGE.replace("0605", "9999")}
    assert History.from_marks(marks) == History({"spot-interruption": 5})
