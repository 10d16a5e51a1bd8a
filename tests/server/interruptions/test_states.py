"""The disruption controller's states, from a table."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tenon.controllers.disruption.candidates import Candidate
from tenon.controllers.disruption.node_writer import DRAINING_SINCE
from tenon.controllers.disruption.reasons.base import Action, Disruption
from tenon.controllers.disruption.states import State, state_of
from tenon.kube.nodes import Node
from tenon.model.instances import Instance

NOW = datetime(2030, 1, 1, tzinfo=UTC)
INSTANCE = Instance("i-1", "old", "default", "default", "m7g.large", "z", "spot", "ami-1", "running", NOW)
NODE = Node("node", "uid", INSTANCE.provider_id, NOW, {}, {}, (), False, True, {}, {})

WAIT, CORDON, CALL_OFF, RETIRE, REPLACE, DELETE, CLEAN_UP, DRAIN = (
    Disruption("cause", action) for action in Action
)
OVERDUE = replace(REPLACE, drain_from=NOW)


@pytest.mark.parametrize(("disruptions", "facts", "state"), [
    pytest.param([], "", State.IDLE, id="no reason"),
    pytest.param([WAIT], "", State.IDLE, id="not yet due"),
    pytest.param([CORDON], "", State.CORDONED, id="cordon only"),
    pytest.param([CORDON, REPLACE], "", State.REPLACING, id="the most urgent reason decides"),
    pytest.param([REPLACE], "protected replaced", State.BLOCKED, id="do-not-disrupt holds the node"),
    pytest.param([REPLACE], "replaced", State.DRAINING, id="drained once it is replaced"),
    pytest.param([replace(REPLACE, drain_from=NOW + timedelta(1))], "", State.REPLACING, id="time left"),
    pytest.param([OVERDUE], "protected", State.DRAINING, id="no time left to wait"),
    pytest.param([DRAIN], "protected", State.DRAINING, id="an urgent drain waits for nothing"),
    pytest.param([REPLACE, DELETE], "", State.DRAINING, id="a deletion waits for no replacement"),
    pytest.param([DELETE], "leaving", State.TERMINATING, id="forced before its drain began"),
    pytest.param([], "draining", State.DRAINING, id="a drain outlasts its reason"),
    pytest.param([DRAIN], "nodeless", State.TERMINATING, id="nothing to drain"),
    pytest.param([REPLACE], "nodeless", State.IDLE, id="no Node to size a replacement by"),
    pytest.param([REPLACE], "nodeless replaced", State.TERMINATING, id="its Node went after the replacement"),
    pytest.param([REPLACE], "leaving", State.IDLE, id="deleted by a caller"),
    pytest.param([], "leaving draining", State.TERMINATING, id="deleted in mid-drain"),
    pytest.param([RETIRE], "", State.DRAINING, id="a step's drain"),
    pytest.param([CALL_OFF], "draining", State.CALLING_OFF, id="a step is called off in mid-drain"),
    pytest.param([CALL_OFF, DRAIN], "draining", State.DRAINING, id="an urgent drain is never called off"),
    pytest.param([CLEAN_UP], "leaving", State.TERMINATING, id="a Node that registered too late"),
])  # fmt: skip
def test_the_state_follows_from_the_reasons_the_instance_and_its_node(disruptions, facts, state):
    instance = replace(INSTANCE, state="shutting-down") if "leaving" in facts else INSTANCE
    node = replace(NODE, annotations={DRAINING_SINCE: "then"}) if "draining" in facts else NODE
    candidate = Candidate(instance, None if "nodeless" in facts else node, disruptions)
    found = state_of(
        candidate, NOW, is_replaced="replaced" in facts, is_protected=lambda: "protected" in facts
    )
    assert found is state
