"""The process that parses and solves, so that the server's threads never wait for it.

For each simulation the server sends the request's bytes. The worker may then ask for the live cluster and for
the pools' offers. It ends with `Done` and the response's bytes, one of Tenon's errors, or a `Fault`.
"""

import gc
import os
import pickle
import sys
import threading
from dataclasses import replace
from functools import lru_cache, partial
from multiprocessing.connection import Connection

from google.protobuf.message import DecodeError

from tenon.model.errors import InvalidInput, TenonError
from tenon.model.manifests import Manifests
from tenon.scheduler.problem import PoolOffer
from tenon.server.logs import frames_of
from tenon.server.simulation.cluster import Batch
from tenon.server.simulation.engine import simulate
from tenon.server.simulation.locations import Locations
from tenon.server.simulation.messages import Done, Fault, NeedCluster, NeedOffers, Offers
from tenon.v1.scheduler_pb2 import SimulateRequest

# The server's own calls come first when cores are short.
_NICENESS = 5

_catalogs = lru_cache(maxsize=2)(pickle.loads)


def main() -> None:
    os.nice(_NICENESS)
    threading.Thread(target=_exit_with_the_server, daemon=True).start()
    server = Connection(int(sys.argv[1]))
    # The collector would walk millions of parsed values again and again. It runs between simulations.
    gc.disable()
    gc.freeze()
    try:
        while True:
            _answer(server)
            gc.collect()
    except (EOFError, OSError):
        pass


def _exit_with_the_server() -> None:
    """Standard input closes when the server ends, however it ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _answer(server: Connection) -> None:
    content = server.recv_bytes()
    try:
        request = SimulateRequest.FromString(content)
        del content
        plan = simulate(request, partial(_ask_for_offers, server), partial(_ask_for_cluster, server))
        reply = plan.SerializeToString(deterministic=True)
    except DecodeError:
        server.send(InvalidInput("the request is not a message that Simulate takes"))
    except TenonError as error:
        server.send(error)
    except Exception as error:
        server.send(Fault(frames_of(error)))
    else:
        server.send(Done())
        server.send_bytes(reply)


def _ask_for_cluster(server: Connection) -> list[Batch]:
    server.send(NeedCluster())
    batches = []
    while isinstance(answer := server.recv(), Batch):
        batches.append(answer)
    if isinstance(answer, TenonError):
        raise answer
    return batches


def _ask_for_offers(
    server: Connection, live: Manifests, given: Manifests, locations: Locations
) -> tuple[list[PoolOffer], list[str]]:
    server.send(NeedOffers(live, given, locations))
    answer: Offers | TenonError = server.recv()
    if isinstance(answer, TenonError):
        raise answer
    pools = zip(answer.pools, _catalogs(answer.catalogs), strict=True)
    return [replace(offer, instance_types=types) for offer, types in pools], answer.warnings


if __name__ == "__main__":
    main()
