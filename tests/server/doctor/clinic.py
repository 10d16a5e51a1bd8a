"""Runs the checks against a sandbox of the test's own."""

from tenon.cli.doctor.checks import examine
from tenon.model.clock import Clock
from tenon.model.cluster import Cluster
from tenon.model.instances import Claim
from tenon.provider.aws.clients import Clients
from tenon.provider.cloud import Cloud
from tenon.provider.settings import ProviderSettings
from tenon.sandbox import seed
from tenon.sandbox.aws import Sandbox
from tests.support.manifests import class_manifest, make_manifests, pool_manifest, requirement
from tests.support.server import serve_options

SMALL = requirement("node.kubernetes.io/instance-type", "m5.large")
QUEUE_URL = f"https://sqs.{seed.REGION}.amazonaws.com/{seed.ACCOUNT}/{seed.QUEUE}"


class Clinic:
    """Healthy until a test changes its attributes or its AWS."""

    # Reading the region is most of a test's time, and every sandbox has the same one.
    _region = None

    def __init__(self):
        self.aws = Sandbox(prices={"m5.large": 0.096})
        self.clock, self.cluster = Clock(), Cluster(seed.CLUSTER, *[""] * 5)
        self.session = self.aws.session()
        self.clients = Clients(self.session)
        self.objects = [pool_manifest(requirements=[SMALL]), class_manifest()]
        self.options = {"interruption_queue": seed.QUEUE}

    def client(self, service):
        return self.session.client(service)

    def use_class(self, **spec):
        self.objects[1] = class_manifest(**spec)

    def rewrite(self, operation, change):
        """Let `change` edit AWS's answers, for what the sandbox cannot be made to say."""
        client = getattr(self.clients, operation.partition(".")[0])
        client.meta.events.register(f"after-call.{operation}", lambda parsed, **_: change(parsed))

    def _cloud(self):
        cloud = Cloud(self.clients, Clock(), ProviderSettings(), self.cluster)
        if Clinic._region is None:
            cloud.catalog.refresh_hardware()
            Clinic._region = cloud.catalog.region
        cloud.catalog.region = Clinic._region
        return cloud

    def launch(self, name="first"):
        cloud = self._cloud()
        cloud.load_cluster()
        return cloud.create(Claim(name, "default"), make_manifests(*self.objects)).instances[0]

    def examine(self, verdicts=("warn", "FAIL", "DOWN")):
        """The findings with these verdicts, each as one line."""
        options = serve_options(**self.options)
        kube = options.kube.connect()
        lines = examine(options, self._cloud(), make_manifests(*self.objects), kube, self.clock)
        return [f"{f.verdict} {name}: {f.text} -> {f.remedy}" for name, f in lines if f.verdict in verdicts]
