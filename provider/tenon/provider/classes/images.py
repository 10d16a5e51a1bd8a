"""Machine images, by alias or selector, and which one an instance type gets."""

from collections.abc import Iterable, Iterator, Mapping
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


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    arch: str
    # The kinds of hardware that it has drivers for.
    serves: tuple[str, ...] = (_STANDARD, _NVIDIA, _NEURON)


def image_for(images: Iterable[Image], type_labels: Mapping[str, str]) -> Image | None:
    """The first of `images` that suits the instance type's architecture and accelerators."""
    needs = _STANDARD
    if labels.GPU_COUNT in type_labels:
        needs = _NVIDIA
    elif labels.ACCELERATOR_COUNT in type_labels:
        needs = _NEURON
    arch = type_labels.get(labels.ARCH)
    return next((image for image in images if image.arch == arch and needs in image.serves), None)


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
    """The best image of each architecture: not deprecated, then newest, then greatest name."""

    def rank(raw: Any) -> tuple[bool, str, str, str]:
        retired = raw.get("DeprecationTime")
        current = not retired or datetime.fromisoformat(retired) > now
        return current, raw.get("CreationDate", ""), raw.get("Name", ""), raw["ImageId"]

    found = sorted((raw for term in terms for raw in _matching(clients, term)), key=rank)
    # EC2 always gives the architecture; moto leaves it off the images that it registers.
    best = {raw.get("Architecture", "x86_64"): raw["ImageId"] for raw in found}
    return tuple(Image(best[name], arch) for name, arch in _ARCHITECTURES.items() if name in best)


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
