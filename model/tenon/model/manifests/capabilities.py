"""A capability label says that a type can, not that the option is on."""

from collections.abc import Iterable

from tenon.model import labels
from tenon.model.manifests.node_class import NodeClass
from tenon.model.requirements import Requirement

_KVM = ("/dev/kvm", "spec.cpuOptions.nestedVirtualization: enabled")
_ENCLAVE = ("enclave", "spec.enclaveOptions.enabled: true")


def capability_warnings(
    node_class: NodeClass, requirements: Iterable[Requirement], subject: str
) -> list[str]:
    """Warn of each capability that the requirements insist on and the class leaves off.

    `subject` names whose requirements they are: `NodePool/web`, `Pod/default/signer-0`.
    """
    left_off = {}
    if not node_class.nested_virtualization_enabled:
        left_off[labels.NESTED_VIRTUALIZATION] = _KVM
    if not node_class.enclaves_enabled:
        left_off[labels.NITRO_ENCLAVES] = left_off[labels.NITRO_SANDBOX] = _ENCLAVE
    selected = {
        left_off[requirement.key]: requirement.key
        for requirement in requirements
        if requirement.key in left_off and requirement.allows("true") and not requirement.allows("false")
    }
    return [
        f"{subject} selects {key}, but EC2NodeClass/{node_class.name} leaves it off, "
        f"so the node will have no {missing}; set {remedy}"
        for (missing, remedy), key in selected.items()
    ]
