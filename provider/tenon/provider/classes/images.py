"""Machine images, by alias or selector, and which one an instance type gets."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tenon.model import labels
from tenon.model.errors import AccessDenied, NodeClassNotReady
from tenon.model.manifests import AmiAlias, AmiFamily, AmiTerm
from tenon.provider.aws.clients import Clients
from tenon.provider.aws.errors import DENIED, calling
from tenon.provider.aws.filters import has_keys, tag_filters, where

_STANDARD, _NVIDIA, _NEURON = "standard", "nvidia", "neuron"
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_ALL_HARDWARE = (_STANDARD, _NVIDIA, _NEURON)
# EC2 does not say which drivers an image has, but its name does. The first match counts.
_DRIVERS = (
    (re.compile(r"amazon-eks-gpu-node|amazon-linux-2-gpu"), (_NVIDIA, _NEURON)),
    (re.compile(r"(?<![a-z])(?<!no[-_ ])(?<!non[-_ ])neuron"), (_NEURON,)),
    (re.compile(r"(?<![a-z])(?<!no[-_ ])(?<!non[-_ ])(nvidia|gpu|cuda)(?![a-z])"), (_NVIDIA,)),
)


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    arch: str
    # The kinds of hardware that are launched with it.
    serves: tuple[str, ...] = _ALL_HARDWARE
    # Of the images that a selector matches, it is the best of its architecture whatever the drivers.
    ranks_first: bool = False


def image_for(images: Iterable[Image], type_labels: Mapping[str, str]) -> Image | None:
    """The first of `images` that suits the instance type's architecture and accelerators."""
    needs = _STANDARD
    if labels.GPU_COUNT in type_labels:
        needs = _NVIDIA
    elif labels.ACCELERATOR_COUNT in type_labels:
        needs = _NEURON
    arch = type_labels.get(labels.ARCH)
    return next((image for image in images if image.arch == arch and needs in image.serves), None)


def is_current(images: Sequence[Image], type_labels: Mapping[str, str], image_id: str) -> bool:
    """Whether an instance that runs the image has no need of another.

    Release 0.1.0 gave every type the image that ranks first, and an upgrade must not drift those instances.
    """
    chosen, arch = image_for(images, type_labels), type_labels.get(labels.ARCH)
    return any(
        image.id == image_id and (image is chosen or (image.ranks_first and image.arch == arch))
        for image in images
    )


def find_by_alias(clients: Clients, alias: AmiAlias, kubernetes_version: str) -> tuple[Image, ...]:
    return tuple(
        Image(image_id, _ARCHITECTURES[arch], serves)
        for path, arch, serves in alias_parameters(alias, kubernetes_version)
        if (image_id := _parameter(clients, path))
    )


def alias_parameters(alias: AmiAlias, k8s: str) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """The SSM path, architecture and hardware kinds of each image that an alias may stand for."""
    eks = f"/aws/service/eks/optimized-ami/{k8s}"

    def release(prefix: str) -> str:
        return "recommended" if alias.version == "latest" else f"{prefix}-{k8s}-{alias.version}"

    if alias.family is AmiFamily.AL2023:
        for arch, variants in (("x86_64", (_STANDARD, _NVIDIA, _NEURON)), ("arm64", (_STANDARD, _NVIDIA))):
            for variant in variants:
                name = release(f"amazon-eks-node-al2023-{arch}-{variant}")
                yield f"{eks}/amazon-linux-2023/{arch}/{variant}/{name}/image_id", arch, (variant,)
    elif alias.family is AmiFamily.AL2:
        for suffix, arch, serves in (
            ("", "x86_64", (_STANDARD,)),
            ("-arm64", "arm64", (_STANDARD,)),
            ("-gpu", "x86_64", (_NVIDIA, _NEURON)),
        ):
            yield f"{eks}/amazon-linux-2{suffix}/{release(f'amazon-eks{suffix}-node')}/image_id", arch, serves
    elif alias.family is AmiFamily.BOTTLEROCKET:
        root, version = f"/aws/service/bottlerocket/aws-k8s-{k8s}", alias.version.removeprefix("v")
        for arch in _ARCHITECTURES:
            yield f"{root}/{arch}/{version}/image_id", arch, (_STANDARD, _NEURON)
            yield f"{root}-nvidia/{arch}/{version}/image_id", arch, (_NVIDIA,)
    else:
        name = f"Windows_Server-{alias.family.removeprefix('Windows')}-English-Core-EKS_Optimized-{k8s}"
        yield f"/aws/service/ami-windows-latest/{name}/image_id", "x86_64", (_STANDARD, _NVIDIA)


def find_by_terms(clients: Clients, terms: Iterable[AmiTerm], now: datetime) -> tuple[Image, ...]:
    """The best image for each architecture and hardware: not deprecated, then newest, then greatest name."""

    def rank(raw: Any) -> tuple[bool, str, str, str]:
        retired = raw.get("DeprecationTime")
        current = not retired or datetime.fromisoformat(retired) > now
        return current, raw.get("CreationDate", ""), raw.get("Name", ""), raw["ImageId"]

    found = [(raw, term) for term in terms for raw in _matching(clients, term)]
    drivers: dict[str, dict[str, tuple[str, ...]]] = {name: {} for name in _ARCHITECTURES}
    for raw, term in sorted(found, key=lambda match: rank(match[0]), reverse=True):
        # EC2 always gives the architecture; moto leaves it off the images that it registers.
        of_arch = drivers.get(raw.get("Architecture", "x86_64"), {})
        named = _drivers_named(raw.get("Name", "")) or _drivers_named(term.ssm_parameter or "")
        of_arch[raw["ImageId"]] = of_arch.get(raw["ImageId"]) or named
    return tuple(image for name, arch in _ARCHITECTURES.items() for image in _assigned(arch, drivers[name]))


def _drivers_named(name: str) -> tuple[str, ...]:
    return next((kinds for pattern, kinds in _DRIVERS if pattern.search(name.lower())), ())


def _assigned(arch: str, drivers: Mapping[str, tuple[str, ...]]) -> Iterator[Image]:
    """Share the kinds of hardware among the images, which come by id and best first.

    A kind that none is made for gets a plain image, or else any: its drivers may be there under another
    name, or be installed later.
    """
    ranked = list(drivers)
    plain = [image_id for image_id in ranked if not drivers[image_id]]
    served: dict[str, list[str]] = {}
    for kind in _ALL_HARDWARE if ranked else ():
        made_for_it = [image_id for image_id in ranked if kind in drivers[image_id]]
        served.setdefault((made_for_it or plain or ranked)[0], []).append(kind)
    for image_id, kinds in served.items():
        yield Image(image_id, arch, tuple(kinds), ranks_first=image_id == ranked[0])


def _matching(clients: Clients, term: AmiTerm) -> Iterator[Any]:
    image_id = _own_parameter(clients, term.ssm_parameter) if term.ssm_parameter else term.id
    if term.ssm_parameter and not image_id:
        return
    named = {"state": "available", "image-id": image_id, "name": term.name}
    filters = [where(name, value) for name, value in named.items() if value] + tag_filters(term.tags)
    # Anyone can publish an image under any name, so a name alone is trusted only from these two owners.
    owners = [term.owner] if term.owner else ["self", "amazon"] if term.name else []
    with calling("ec2:DescribeImages"):
        paginator = clients.ec2.get_paginator("describe_images")
        for page in paginator.paginate(Filters=filters, Owners=owners, IncludeDeprecated=True):
            yield from (raw for raw in page["Images"] if has_keys(raw, term.tags))


def _own_parameter(clients: Clients, name: str) -> str:
    """A policy allows parameters one by one, so a denial must stop this class and not the server."""
    try:
        return _parameter(clients, name)
    except AccessDenied as error:
        if error.details.get("awsCode") not in DENIED:
            raise
        raise NodeClassNotReady(f"spec.amiSelectorTerms: cannot read {name}: {error}") from error


def _parameter(clients: Clients, name: str) -> str:
    with calling("ssm:GetParameter", ignore="ParameterNotFound"):
        return clients.ssm.get_parameter(Name=name)["Parameter"]["Value"]
    return ""
