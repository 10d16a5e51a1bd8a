"""All that `tenon serve` takes."""

import re
from dataclasses import astuple, dataclass, field

from tenon.model.errors import InvalidInput
from tenon.server.options.access import AccessOptions
from tenon.server.options.autoscaler import AutoscalerOptions, ExpanderOptions
from tenon.server.options.aws import AwsOptions, LaunchOptions
from tenon.server.options.base import option
from tenon.server.options.disruption import DisruptionOptions
from tenon.server.options.inputs import InputOptions
from tenon.server.options.interruptions import InterruptionOptions
from tenon.server.options.karpenter import KarpenterOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.options.nodes import NodeOptions
from tenon.server.options.operating import OperatingOptions
from tenon.server.options.sandbox import SandboxOptions
from tenon.server.options.scheduling import SchedulingOptions
from tenon.server.options.simulation import SimulationOptions

_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"


@dataclass(frozen=True)
class ServeOptions:
    inputs: InputOptions = field(default_factory=InputOptions)
    watch_manifests: bool = option(
        False,
        "Also use the cluster's NodePools, EC2NodeClasses and NodeOverlays, and write each class's status.",
    )
    hints: bool = option(False, "Once ready, print some lines to try.")
    startup_timeout: float = option(
        20.0, "How long to keep trying an AWS that does not answer at start-up.", min=0, metavar="SECONDS"
    )
    access: AccessOptions = field(default_factory=AccessOptions)
    aws: AwsOptions = field(default_factory=AwsOptions)
    launch: LaunchOptions = field(default_factory=LaunchOptions)
    scheduling: SchedulingOptions = field(default_factory=SchedulingOptions)
    kube: KubeOptions = field(default_factory=KubeOptions)
    nodes: NodeOptions = field(default_factory=NodeOptions)
    interruptions: InterruptionOptions = field(default_factory=InterruptionOptions)
    autoscaler: AutoscalerOptions = field(default_factory=AutoscalerOptions)
    expander: ExpanderOptions = field(default_factory=ExpanderOptions)
    disruption: DisruptionOptions = field(default_factory=DisruptionOptions)
    karpenter: KarpenterOptions = field(default_factory=KarpenterOptions)
    simulation: SimulationOptions = field(default_factory=SimulationOptions)
    operating: OperatingOptions = field(default_factory=OperatingOptions)
    sandbox: SandboxOptions = field(default_factory=SandboxOptions)

    @property
    def watches_manifests(self) -> bool:
        return self.watch_manifests or self.karpenter.karpenter

    def check(self) -> None:
        """Refuse options that cannot work together."""
        lease, pod_name, given = self.operating.lease, self.operating.pod_name, self.interruptions
        handles, has_queue = given.handle_interruptions, given.interruption_queue or self.aws.sandbox
        no_kube, needs_kube = not self.kube.enabled, "needs --kubeconfig or --in-cluster"
        expands, cert, key = astuple(self.expander)
        for flag, is_wrong, problem in (
            ("--expander-listen", expands and not cert, "needs --expander-cert"),
            ("--expander-listen", expands and self.access.read_only, "has no use with --read-only"),
            ("--expander-cert", cert and not expands, "needs --expander-listen"),
            ("--expander-key", key and not expands, "needs --expander-listen"),
            ("--expander-key", key and key == cert, "must not be the file that Cluster Autoscaler reads"),
            ("--pod-name", pod_name and not lease, "has no use without --lease"),
            (
                "--lease",
                lease and not re.fullmatch(f"{_DNS_LABEL}/{_DNS_LABEL}", lease),
                "must be NAMESPACE/NAME, each of up to 63 small letters, digits and dashes",
            ),
            (
                "--pod-name",
                not re.fullmatch(r"([a-z0-9][a-z0-9.-]{0,252})?", pod_name),
                "is not the name of a pod",
            ),
            ("--lease", lease and no_kube, needs_kube),
            (
                "--lease",
                lease and self.access.read_only,
                "has no use with --read-only, where every replica serves",
            ),
            (
                "--sandbox-register-nodes",
                self.sandbox.sandbox_register_nodes and not (self.aws.sandbox and self.kube.kubeconfig),
                "needs --sandbox and --kubeconfig",
            ),
            ("--terminate-unregistered", self.nodes.terminate_unregistered and no_kube, needs_kube),
            ("--disruption", self.disruption.disruption != "off" and no_kube, needs_kube),
            ("--watch-manifests", self.watch_manifests and no_kube, needs_kube),
            ("--karpenter", self.karpenter.karpenter and no_kube, needs_kube),
            (
                "--disruption",
                self.disruption.disruption != "off" and self.karpenter.karpenter,
                "must be off with --karpenter, whose core takes nodes away itself",
            ),
            (
                "--handle-interruptions",
                handles and not (has_queue or given.status_checks),
                "needs --interruption-queue or --status-checks",
            ),
            ("--handle-interruptions", handles and no_kube, needs_kube),
            (
                "--replace-interrupted",
                given.replace_interrupted and not handles,
                "needs --handle-interruptions",
            ),
        ):
            if is_wrong:
                raise InvalidInput(problem, field=flag)
