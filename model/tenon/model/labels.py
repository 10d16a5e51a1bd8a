"""Well-known label keys, and Kubernetes' rules for spelling keys and values."""

import re
from collections.abc import Container, Iterable
from difflib import get_close_matches

ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"
REGION = "topology.kubernetes.io/region"
ZONE = "topology.kubernetes.io/zone"
ZONE_ID = "topology.k8s.aws/zone-id"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
NODE_POOL = "karpenter.sh/nodepool"
# Tells Karpenter's core that the Node has registered with its taints, so that it does not put one back.
DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints"

AWS_PREFIX = "karpenter.k8s.aws/"
NODE_CLASS = AWS_PREFIX + "ec2nodeclass"
FAMILY = AWS_PREFIX + "instance-family"
SIZE = AWS_PREFIX + "instance-size"
CATEGORY = AWS_PREFIX + "instance-category"
GENERATION = AWS_PREFIX + "instance-generation"
FLEX = AWS_PREFIX + "instance-capability-flex"
NESTED_VIRTUALIZATION = AWS_PREFIX + "instance-capability-nested-virtualization"
NITRO_ENCLAVES = AWS_PREFIX + "instance-capability-nitro-enclaves"
NITRO_SANDBOX = AWS_PREFIX + "nitro-sandbox"
INSTANCE_CPU = AWS_PREFIX + "instance-cpu"
INSTANCE_MEMORY = AWS_PREFIX + "instance-memory"
CPU_MANUFACTURER = AWS_PREFIX + "instance-cpu-manufacturer"
CPU_CLOCK = AWS_PREFIX + "instance-cpu-sustained-clock-speed-mhz"
HYPERVISOR = AWS_PREFIX + "instance-hypervisor"
ENCRYPTION_IN_TRANSIT = AWS_PREFIX + "instance-encryption-in-transit-supported"
EBS_BANDWIDTH = AWS_PREFIX + "instance-ebs-bandwidth"
NETWORK_BANDWIDTH = AWS_PREFIX + "instance-network-bandwidth"
LOCAL_NVME = AWS_PREFIX + "instance-local-nvme"
GPU_NAME = AWS_PREFIX + "instance-gpu-name"
GPU_MANUFACTURER = AWS_PREFIX + "instance-gpu-manufacturer"
GPU_COUNT = AWS_PREFIX + "instance-gpu-count"
GPU_MEMORY = AWS_PREFIX + "instance-gpu-memory"
ACCELERATOR_NAME = AWS_PREFIX + "instance-accelerator-name"
ACCELERATOR_MANUFACTURER = AWS_PREFIX + "instance-accelerator-manufacturer"
ACCELERATOR_COUNT = AWS_PREFIX + "instance-accelerator-count"
TENANCY = AWS_PREFIX + "instance-tenancy"
RESERVATION_ID = AWS_PREFIX + "capacity-reservation-id"
RESERVATION_TYPE = AWS_PREFIX + "capacity-reservation-type"
RESERVATION_INTERRUPTIBLE = AWS_PREFIX + "capacity-reservation-interruptible"
PLACEMENT_GROUP_ID = AWS_PREFIX + "placement-group-id"
PARTITION = AWS_PREFIX + "placement-group-partition"

ON_DEMAND, SPOT, RESERVED = "on-demand", "spot", "reserved"
# In the order in which a launch tries them.
CAPACITY_TYPES = (RESERVED, SPOT, ON_DEMAND)
SHARED, DEDICATED = "default", "dedicated"

# Two spellings of one fact.
ZONE_KEYS = frozenset({ZONE, ZONE_ID})
OF_RESERVATIONS = (RESERVATION_ID, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE)
OF_OFFERINGS = frozenset(
    {CAPACITY_TYPE, *ZONE_KEYS, TENANCY, *OF_RESERVATIONS, PLACEMENT_GROUP_ID, PARTITION}
)
CAPABILITIES = (NESTED_VIRTUALIZATION, NITRO_ENCLAVES, NITRO_SANDBOX, FLEX)

# Keys whose values come from the instance type, the offering or the owning objects, never from the user.
WELL_KNOWN = frozenset(
    {
        *(ARCH, OS, INSTANCE_TYPE, WINDOWS_BUILD, REGION, ZONE, ZONE_ID, EBS_ZONE, CAPACITY_TYPE),
        *(NODE_POOL, NODE_CLASS, FAMILY, SIZE, CATEGORY, GENERATION, TENANCY, *CAPABILITIES),
        *(INSTANCE_CPU, INSTANCE_MEMORY, CPU_MANUFACTURER, CPU_CLOCK, HYPERVISOR, LOCAL_NVME),
        *(ENCRYPTION_IN_TRANSIT, EBS_BANDWIDTH, NETWORK_BANDWIDTH),
        *(GPU_NAME, GPU_MANUFACTURER, GPU_COUNT, GPU_MEMORY),
        *OF_OFFERINGS,
        *(ACCELERATOR_NAME, ACCELERATOR_MANUFACTURER, ACCELERATOR_COUNT),
    }
)

# Old keys, read as the current ones.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return _NAME.fullmatch(name) is not None and (not slash or is_subdomain(prefix))


def is_value(text: str) -> bool:
    return not text or _NAME.fullmatch(text) is not None


def is_custom(key: str, offering_keys: Container[str] = ()) -> bool:
    """Whether the label is the user's own, so that a pool or a claim chooses its value."""
    return ALIASES.get(key, key) not in WELL_KNOWN and key not in offering_keys


def in_domain(key: str, *domains: str) -> bool:
    prefix = key.rpartition("/")[0]
    return any(prefix == domain or prefix.endswith("." + domain) for domain in domains)


def kubelet_may_set(key: str) -> bool:
    """Whether user data may carry the label. A kubelet given another Kubernetes label refuses to start."""
    if key in WELL_KNOWN and key != WINDOWS_BUILD and in_domain(key, "kubernetes.io"):
        return False  # The kubelet or the cloud controller sets these itself.
    own = in_domain(key, "node.kubernetes.io", "kubelet.kubernetes.io") and key != WINDOWS_BUILD
    return own or not in_domain(key, "kubernetes.io", "k8s.io")


def suggestion(text: str, known: Iterable[str]) -> str | None:
    """The known spelling that `text` most likely meant, if one is close."""
    known = sorted(set(known) - {text})
    tail = text.rpartition("/")[2].lower()
    same_name = sorted((word for word in known if word.rpartition("/")[2].lower() == tail), key=len)
    close = same_name or get_close_matches(text, known, n=1, cutoff=0.8)
    return close[0] if close else None
