"""SSM parameters: the public ones that name node images, for any version, and the account's own."""

import re
from datetime import UTC, datetime, timedelta

from tenon.sandbox import seed
from tenon.sandbox.ec2.images import Ec2Image, Ec2Images
from tenon.sandbox.service import AwsError, Record, action

_FIRST_RELEASE = datetime(2025, 11, 3, tzinfo=UTC)
_MOST_NAMES = 10
_VERSION = r"(?P<k8s>\d+\.\d+)"
_EKS = rf"/aws/service/eks/optimized-ami/{_VERSION}"
_AL2023 = re.compile(
    rf"{_EKS}/amazon-linux-2023/(?P<arch>x86_64|arm64)/(?P<variant>standard|nvidia|(?<=x86_64/)neuron)/"
    r"(?:recommended|amazon-eks-node-al2023-(?P=arch)-(?P=variant)-(?P=k8s)-(?P<release>v\d+))/image_id"
)
_AL2 = re.compile(
    rf"{_EKS}/amazon-linux-2(?P<variant>|-arm64|-gpu)/"
    r"(?:recommended|amazon-eks(?P=variant)-node-(?P=k8s)-(?P<release>v\d+))/image_id"
)
_BOTTLEROCKET = re.compile(
    rf"/aws/service/bottlerocket/aws-k8s-{_VERSION}(?P<variant>|-nvidia)/(?P<arch>x86_64|arm64)/"
    r"(?:latest|(?P<release>\d+\.\d+\.\d+))/image_id"
)
_WINDOWS = re.compile(
    r"/aws/service/ami-windows-latest/"
    rf"(?P<name>Windows_Server-20(?:19|22|25)-English-(?:Core|Full)-EKS_Optimized-{_VERSION})/image_id"
)


class Ssm:
    def __init__(self, images: Ec2Images) -> None:
        self._images = images
        self._own: dict[str, str] = {}
        self._releases = 0
        self._publish_latest()

    def release_images(self) -> None:
        self._releases += 1
        self._publish_latest()

    @action
    def get_parameter(self, params: Record) -> Record:
        if parameter := self._parameter(params["Name"]):
            return {"Parameter": parameter}
        raise AwsError("ParameterNotFound", f"Parameter {params['Name']} not found.")

    @action
    def get_parameters(self, params: Record) -> Record:
        if not 0 < len(params["Names"]) <= _MOST_NAMES:
            raise AwsError("ValidationException", f"Names must hold 1 to {_MOST_NAMES} names.")
        found = {name: self._parameter(name) for name in params["Names"]}
        return {
            "Parameters": [parameter for parameter in found.values() if parameter],
            "InvalidParameters": [name for name, parameter in found.items() if not parameter],
        }

    @action
    def put_parameter(self, params: Record) -> Record:
        name = params["Name"]
        if name.lstrip("/").lower().startswith(("aws", "ssm")):
            raise AwsError("AccessDeniedException", f"No access to reserved parameter name: {name}.")
        if name in self._own and not params.get("Overwrite"):
            raise AwsError("ParameterAlreadyExists", "The parameter already exists.")
        self._own[name] = params["Value"]
        return {"Version": 1}

    @action
    def delete_parameter(self, params: Record) -> Record:
        if self._own.pop(params["Name"], None) is None:
            raise AwsError("ParameterNotFound", f"Parameter {params['Name']} not found.")
        return {}

    def _parameter(self, name: str) -> Record | None:
        image = _public_image(name, self._releases)
        value = self._images.publish(image) if image else self._own.get(name)
        return None if value is None else {"Name": name, "Type": "String", "Value": value, "Version": 1}

    def _publish_latest(self) -> None:
        """Registers the cluster's usual images, so that a selector by name finds them without SSM."""
        version = seed.KUBERNETES_VERSION
        eks = f"/aws/service/eks/optimized-ami/{version}"
        for arch in ("x86_64", "arm64"):
            self._parameter(f"{eks}/amazon-linux-2023/{arch}/standard/recommended/image_id")
            self._parameter(f"/aws/service/bottlerocket/aws-k8s-{version}/{arch}/latest/image_id")


def _public_image(path: str, releases: int) -> Ec2Image | None:
    latest = _FIRST_RELEASE + timedelta(weeks=releases)

    def image(name: str, architecture: str, pinned: str | None, newest: str) -> Ec2Image:
        created = _FIRST_RELEASE - timedelta(weeks=1) if pinned and pinned != newest else latest
        return Ec2Image(f"{name}{pinned or newest}", architecture, created)

    dated = f"v{latest:%Y%m%d}"
    if match := _AL2023.fullmatch(path):
        name = "amazon-eks-node-al2023-{arch}-{variant}-{k8s}-".format_map(match.groupdict())
        return image(name, match["arch"], match["release"], dated)
    if match := _AL2.fullmatch(path):
        name = "amazon-eks{variant}-node-{k8s}-".format_map(match.groupdict())
        return image(name, "arm64" if match["variant"] == "-arm64" else "x86_64", match["release"], dated)
    if match := _BOTTLEROCKET.fullmatch(path):
        spelled = match["arch"].replace("arm64", "aarch64")
        name = f"bottlerocket-aws-k8s-{match['k8s']}{match['variant']}-{spelled}-v"
        return image(name, match["arch"], match["release"], f"1.{50 + releases}.0")
    if match := _WINDOWS.fullmatch(path):
        name = f"{match['name']}-{latest:%Y.%m.%d}"
        return Ec2Image(name, "x86_64", latest, root_device="/dev/sda1", is_windows=True)
    return None
