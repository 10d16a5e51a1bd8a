"""A watcher that cannot keep up."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tenon.model.errors import Unavailable
from tenon.model.instances import Instance
from tenon.model.interruptions import Interruption, InterruptionKind, Notice
from tenon.server.services.interruptions import InterruptionService

NOW = datetime(2030, 1, 1, tzinfo=UTC)
INSTANCE = Instance("i-1", "old", "default", "default", "m7g.large", "z", "spot", "ami-1", "running", NOW)
WARNING = Interruption(Notice("i-1", InterruptionKind.SPOT_INTERRUPTION, "spot-interruption", NOW), INSTANCE)


def test_a_stream_that_has_missed_a_batch_ends_even_if_it_then_catches_up(monkeypatch):
    monkeypatch.setattr("tenon.server.services.interruptions._MOST_UNSENT_BATCHES", 1)
    listeners, floods = [], [3]

    @contextmanager
    def following(listener):
        listeners.append(listener)
        listener([])
        yield

    def is_active():
        """The flood comes between the stream's look at its backlog and its reading of it."""
        for _ in range(floods.pop() if floods else 0):
            listeners[0]([WARNING])
        return True

    service = InterruptionService(
        SimpleNamespace(following=following), lambda: "", None, threading.Event(), handled=False
    )
    stream = service.WatchInterruptions(None, SimpleNamespace(is_active=is_active))
    assert len(next(stream).interruptions) == 2
    listeners[0]([WARNING])
    with pytest.raises(Unavailable, match="too far behind"):
        next(stream)
