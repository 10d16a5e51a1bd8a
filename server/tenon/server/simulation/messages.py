"""What the server and a worker say to each other, besides requests, responses and errors."""

from typing import NamedTuple

from tenon.model.manifests import Manifests
from tenon.scheduler.problem import PoolOffer


class NeedOffers(NamedTuple):
    live: Manifests
    given: Manifests


class NeedCluster(NamedTuple):
    """Answered with batches of objects, and then `Done`."""


class Offers(NamedTuple):
    # Each offer's instance types travel beside it, already pickled, so that both sides can remember them.
    pools: list[tuple[PoolOffer, bytes]]
    warnings: list[str]


class Done(NamedTuple):
    """From the worker, the response's bytes follow."""


class Fault(NamedTuple):
    """A bug. The traceback is safe to log."""

    traceback: str
