"""Lets the classes that are read in one pass share the answers to equal questions."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, TypeVarTuple, cast

from tenon.model.errors import TenonError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_answers: ContextVar[dict[Hashable, Any] | None] = ContextVar("shared_answers", default=None)


@contextmanager
def sharing_lookups() -> Iterator[None]:
    """No answer outlasts the block, or is seen by another thread."""
    token = _answers.set({})
    try:
        yield
    finally:
        _answers.reset(token)


def shared(look_up: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `look_up`, unless this pass already has with equal arguments. A failure is shared too."""
    if (answers := _answers.get()) is None:
        return look_up(*arguments)
    key = (look_up, arguments)
    if key not in answers:
        try:
            answers[key] = look_up(*arguments)
        except TenonError as error:
            answers[key] = error
    if isinstance(answer := answers[key], TenonError):
        raise answer
    return cast(T, answer)
