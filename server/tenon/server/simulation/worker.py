"""The process that parses and solves, so that the server's threads never wait for it.

The server sends a `Job` and the request's bytes. The worker may then ask for the live cluster, for
the pools' offers and for what the `Host` knows. It ends with `Done` and the response's bytes,
one of Tenon's errors, or a `Fault`.
"""

import gc
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from google.protobuf.message import DecodeError, Message

from tenon.model.errors import InvalidInput, TenonError
from tenon.scheduler.problem import PoolOffer
from tenon.server.logs import frames_of
from tenon.server.simulation.cluster import Batch, ReadCluster
from tenon.server.simulation.diff import diff
from tenon.server.simulation.engine import ResolvePools, live_occupancy, simulate
from tenon.server.simulation.host import Host
from tenon.server.simulation.messages import Done, Fault, Job, NeedCluster, NeedHost, NeedOffers, Offers
from tenon.server.simulation.savings import savings
from tenon.server.simulation.why import explain_pod
from tenon.v1 import scheduler_pb2 as pb

Request = TypeVar("Request", bound=Message)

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


def _rpc(
    kind: type[Request], answer: Callable[[Request, ResolvePools, ReadCluster], Message]
) -> Callable[[bytes, ResolvePools, ReadCluster], bytes]:
    def job(content: bytes, resolve: ResolvePools, cluster: ReadCluster) -> bytes:
        request = kind.FromString(content)
        del content
        return answer(request, resolve, cluster).SerializeToString(deterministic=True)

    return job


def _plan_steps(content: bytes, resolve: ResolvePools, cluster: ReadCluster) -> bytes:
    question, policy = pickle.loads(content)
    return pickle.dumps(question(live_occupancy(resolve, cluster, policy)))


def _jobs(host: Host) -> dict[Job, Callable[[bytes, ResolvePools, ReadCluster], bytes]]:
    return {
        Job.SIMULATE: _rpc(pb.SimulateRequest, partial(simulate, host=host)),
        Job.SAVINGS: _rpc(pb.SavingsRequest, savings),
        Job.DIFF: _rpc(pb.DiffRequest, partial(diff, host=host)),
        Job.EXPLAIN_POD: _rpc(pb.ExplainPodRequest, partial(explain_pod, host=host)),
        Job.PLAN_STEPS: _plan_steps,
    }


class _HostProxy:
    """Passes each call on to the server's `Host`."""

    def __init__(self, server: Connection) -> None:
        self._server = server

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object) -> Any:
            self._server.send(NeedHost(method, arguments))
            if isinstance(answer := self._server.recv(), TenonError):
                raise answer
            return answer

        return call


def _answer(server: Connection) -> None:
    job = _jobs(cast(Host, _HostProxy(server)))[server.recv()]
    try:
        reply = job(server.recv_bytes(), partial(_ask_for_offers, server), partial(_ask_for_cluster, server))
    except DecodeError:
        server.send(InvalidInput("the request is not a message that the method takes"))
    except TenonError as error:
        server.send(error)
    except Exception as error:
        server.send(Fault(frames_of(error)))
    else:
        server.send(Done())
        server.send_bytes(reply)


def _ask_for_cluster(server: Connection, without: frozenset[str]) -> list[Batch]:
    server.send(NeedCluster(without))
    batches = []
    while isinstance(answer := server.recv(), Batch):
        batches.append(answer)
    if isinstance(answer, TenonError):
        raise answer
    return batches


def _ask_for_offers(server: Connection, need: NeedOffers) -> tuple[list[PoolOffer], list[str]]:
    server.send(need)
    answer: Offers | TenonError = server.recv()
    if isinstance(answer, TenonError):
        raise answer
    pools = zip(answer.pools, _catalogs(answer.catalogs), strict=True)
    return [replace(offer, instance_types=types) for offer, types in pools], answer.warnings


if __name__ == "__main__":
    main()
