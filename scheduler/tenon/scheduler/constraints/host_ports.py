"""Host ports."""

from tenon.scheduler.constraints.anti_affinity import Avoidance
from tenon.scheduler.constraints.tallies import Counts, Tally
from tenon.scheduler.problem import HostPort
from tenon.scheduler.targets.masks import Mask

_ANY_ADDRESS = "0.0.0.0"


def clash(one: HostPort, other: HostPort) -> bool:
    same_address = one.ip == other.ip or _ANY_ADDRESS in (one.ip, other.ip)
    return same_address and (one.port, one.protocol) == (other.port, other.protocol)


class FreePort(Avoidance):
    """The tally counts, on each node, the pods that hold a port which clashes with this one."""

    def __init__(self, tally: Tally, port: HostPort) -> None:
        super().__init__(tally)
        self._port = port

    def explain(self, counts: Counts, among: Mask) -> str:
        holder = "a DaemonSet" if among & self.tally.daemon_offers else "another pod"
        return f"needs host port {self._port.port}/{self._port.protocol}, which {holder} holds there"
