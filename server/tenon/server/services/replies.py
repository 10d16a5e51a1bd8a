"""Serialised answers about views, each kept for as long as its view is current."""

import random
import threading
from collections.abc import Callable, Hashable
from weakref import WeakKeyDictionary

from tenon.provider import View

# A hundred pools that allow every type in three zones fit.
_MOST_BYTES = 160 << 20
# Callers can ask about a view in any number of ways.
_MOST_FOR_A_VIEW = 12


class ReplyCache:
    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._replies: WeakKeyDictionary[View, dict[Hashable, bytes]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def get(self, view: View, question: Hashable, build: Callable[[], bytes]) -> bytes:
        with self._lock:
            replies = self._replies.setdefault(view, {})
            if question in replies:
                replies[question] = replies.pop(question)
                return replies[question]
        reply = build()
        with self._lock:
            replies[question] = reply
            if len(replies) > _MOST_FOR_A_VIEW:
                del replies[next(iter(replies))]
            self._shrink()
        return reply

    def _shrink(self) -> None:
        kept = [(replies, question) for replies in self._replies.values() for question in replies]
        size = sum(len(replies[question]) for replies, question in kept)
        # A caller goes round the pools in turn, so dropping the oldest would drop the next one it asks for.
        while size > self._most_bytes:
            replies, question = kept.pop(random.randrange(len(kept)))
            size -= len(replies.pop(question))
