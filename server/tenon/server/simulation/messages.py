"""What the server and a worker say to each other, besides requests, responses and errors."""

from enum import StrEnum, auto
from typing import NamedTuple

from tenon.model.manifests import Manifests
from tenon.scheduler.problem import PoolOffer
from tenon.server.simulation.locations import Locations
from tenon.server.simulation.platforms import Platforms

# Among the warnings that come with the offers.
NO_POOL = "there is no NodePool, so only existing nodes are used"


class Job(StrEnum):
    """What the bytes that follow ask for."""

    SIMULATE = auto()
    SAVINGS = auto()
    DIFF = auto()
    EXPLAIN_POD = auto()
    # A pickled question about the cluster's occupancy, from the server's own disruption controller.
    PLAN_STEPS = auto()


class NeedOffers(NamedTuple):
    live: Manifests
    given: Manifests
    locations: Locations
    # For pricing any node: the last offer is then the region's whole catalog, and no default pool is made up.
    with_catalog: bool = False
    # `given` has every manifest that counts, so a server adds none of its own.
    is_whole: bool = False
    platforms: Platforms = Platforms()


class NeedCluster(NamedTuple):
    """Answered with batches of objects, and then `Done`."""

    # The kinds to leave out.
    without: frozenset[str] = frozenset()


class NeedHost(NamedTuple):
    """A call of one of the `Host`'s methods. Answered with its result, or one of Tenon's errors."""

    method: str
    arguments: tuple[object, ...]


class Offers(NamedTuple):
    # Without their instance types.
    pools: list[PoolOffer]
    # The types of each pool, already pickled, so that both sides can remember them. In one pickle, the labels
    # and offerings that pools have in common travel once.
    catalogs: bytes
    warnings: list[str]


class Done(NamedTuple):
    """From the worker, the response's bytes follow."""


class Fault(NamedTuple):
    """A bug. The traceback is safe to log."""

    traceback: str
