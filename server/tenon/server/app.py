"""The parts that the server's features share, and the moments that they can hook into."""

import threading
from collections.abc import Callable

from tenon.kube.nodes import NodeWatcher
from tenon.model.clock import Clock
from tenon.model.errors import InvalidInput, TenonError
from tenon.model.instances import Claim, Instance
from tenon.runtime.manager import Jobs
from tenon.server.aws import Aws, open_aws
from tenon.server.inputs.store import ManifestStore
from tenon.server.options.serve import ServeOptions
from tenon.server.rpc.gate import Gate
from tenon.server.rpc.registry import Registry

Hook = Callable[[], None]


class App:
    def __init__(self, options: ServeOptions, clock: Clock | None = None) -> None:
        self.options, self.clock = options, clock or Clock()
        self.aws: Aws = open_aws(options.aws, options.launch, clock=self.clock)
        self.cloud = self.aws.cloud
        if not self.cloud.cluster.name:
            raise InvalidInput("required, unless you try --sandbox", field="--cluster-name")
        self.manifests = ManifestStore(options.inputs.filename, self.aws.defaults)
        self.stopping = threading.Event()
        self.failure: TenonError | None = None
        self.kube = options.kube.connect()
        # It runs on the leader alone.
        self.nodes = NodeWatcher(self.kube, self.stopping) if self.kube else None
        self.gate = Gate(options.access)
        self.rpc = Registry(self.gate)
        # `jobs` start once the server has loaded, and `leader_jobs` once it leads (never, if read-only).
        self.jobs, self.leader_jobs = Jobs(self.stopping), Jobs(self.stopping)
        # Before anything is loaded, with the listener up.
        self.on_start: list[Hook] = []
        # After the catalog, the classes and the instances are loaded, and before health is SERVING.
        self.on_load: list[Hook] = []
        # After the instances are listed, and before calls that are not harmless are let in.
        self.on_lead: list[Hook] = []
        # After the calls in flight have ended and the jobs have had time to. Last added, first called.
        self.on_stop: list[Hook] = []
        # Blocks until this replica is the leader, or until `stopping`. None if it is the only replica.
        self.await_leadership: Hook | None = None
        # The claims to try, in order, for a replacement of the instance.
        self.adapt_replacement: Callable[[Instance, Claim], list[Claim]] = lambda _, claim: [claim]

    def stop(self, failure: TenonError | None = None) -> None:
        """May be called from any thread. A failure decides the exit status."""
        self.failure = self.failure or failure
        self.stopping.set()
