"""All that `tenon serve` takes."""

from dataclasses import dataclass, field

from tenon.server.options.access import AccessOptions
from tenon.server.options.autoscaler import AutoscalerOptions
from tenon.server.options.aws import AwsOptions, LaunchOptions
from tenon.server.options.base import option
from tenon.server.options.inputs import InputOptions
from tenon.server.options.interruptions import InterruptionOptions
from tenon.server.options.kube import KubeOptions
from tenon.server.options.nodes import NodeOptions
from tenon.server.options.operating import OperatingOptions
from tenon.server.options.sandbox import SandboxOptions
from tenon.server.options.simulation import SimulationOptions


@dataclass(frozen=True)
class ServeOptions:
    inputs: InputOptions = field(default_factory=InputOptions)
    hints: bool = option(False, "Once ready, print some lines to try.")
    startup_timeout: float = option(
        20.0, "How long to keep trying an AWS that does not answer at start-up.", min=0, metavar="SECONDS"
    )
    access: AccessOptions = field(default_factory=AccessOptions)
    aws: AwsOptions = field(default_factory=AwsOptions)
    launch: LaunchOptions = field(default_factory=LaunchOptions)
    kube: KubeOptions = field(default_factory=KubeOptions)
    nodes: NodeOptions = field(default_factory=NodeOptions)
    interruptions: InterruptionOptions = field(default_factory=InterruptionOptions)
    autoscaler: AutoscalerOptions = field(default_factory=AutoscalerOptions)
    simulation: SimulationOptions = field(default_factory=SimulationOptions)
    operating: OperatingOptions = field(default_factory=OperatingOptions)
    sandbox: SandboxOptions = field(default_factory=SandboxOptions)
