"""Block device mappings, and each AMI family's own."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tenon.model.manifests.schema import (
    Count,
    FieldError,
    Flag,
    Integer,
    Schema,
    Text,
    matching,
    milli,
    untyped,
)
from tenon.model.manifests.selectors import AmiFamily
from tenon.model.quantity import GI

_LARGEST = {"Gi": 59000, "G": 64000, "Ti": 58, "T": 64}


def _volume_bytes(value: object) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,4})(Gi|G|Ti|T)", value) if isinstance(value, str) else None
    if not match or int(match[1]) > _LARGEST[match[2]]:
        raise FieldError("must be a whole number of Gi, G, Ti or T, like 100Gi, and at most 64T")
    return milli(value) // 1000


class Ebs(Schema):
    # In bytes. Zero leaves the size to the snapshot.
    volume_size: Annotated[int, BeforeValidator(_volume_bytes), untyped] = 0
    volume_type: Literal["standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"] | None = None
    iops: Count | None = None
    throughput: Count | None = None
    encrypted: Flag | None = None
    kms_key_id: Text = Field("", alias="kmsKeyID")
    snapshot_id: Text = Field("", alias="snapshotID")
    delete_on_termination: Flag | None = None
    volume_initialization_rate: Annotated[Integer, Field(ge=100, le=300)] | None = None

    @property
    def size_gib(self) -> int | None:
        """The size as EC2 takes it, rounded up."""
        return -(-self.volume_size // GI) or None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.volume_size and not self.snapshot_id:
            raise FieldError("needs volumeSize or snapshotID")
        if self.volume_initialization_rate and not self.snapshot_id:
            raise FieldError("needs snapshotID", "volumeInitializationRate")
        return self


class BlockDevice(Schema):
    device_name: Annotated[Text, matching(r"[!-~]+", "a device name, like /dev/xvda")]
    ebs: Ebs
    root_volume: Flag = False


def _encrypted_gp3(device: str, size: str) -> BlockDevice:
    ebs = {"volumeSize": size, "volumeType": "gp3", "encrypted": True}
    return BlockDevice.model_validate({"deviceName": device, "ebs": ebs})


_LINUX = (_encrypted_gp3("/dev/xvda", "20Gi"),)
_BOTTLEROCKET = (_encrypted_gp3("/dev/xvda", "4Gi"), _encrypted_gp3("/dev/xvdb", "20Gi"))
_WINDOWS = (_encrypted_gp3("/dev/sda1", "50Gi"),)


def default_block_devices(family: AmiFamily) -> tuple[BlockDevice, ...]:
    """The family's volumes. The last is the one that holds pods' data."""
    if family is AmiFamily.CUSTOM:
        return ()
    if family is AmiFamily.BOTTLEROCKET:
        return _BOTTLEROCKET
    return _WINDOWS if family.is_windows else _LINUX
