"""Machine images: Amazon's, which appear as SSM is asked for them, and the account's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tenon.sandbox import seed
from tenon.sandbox.ec2 import tags
from tenon.sandbox.ec2.filters import Fields, matcher, pick
from tenon.sandbox.service import AwsError, Record, TimeSource, action, page_size, paged, stable_id

AMAZON = "602401143452"
_NO_IMAGE = "InvalidAMIID.NotFound"


@dataclass(slots=True)
class Ec2Image:
    name: str
    architecture: str
    created: datetime
    owner: str = AMAZON
    root_device: str = "/dev/xvda"
    is_windows: bool = False
    deprecated: datetime | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return stable_id("ami", f"{self.owner}/{self.name}")

    @property
    def owner_alias(self) -> str:
        return "amazon" if self.owner == AMAZON else "self"

    def record(self) -> Record:
        return {
            "ImageId": self.id,
            "Name": self.name,
            "Architecture": self.architecture,
            "CreationDate": self.created,
            "OwnerId": self.owner,
            "Public": self.owner == AMAZON,
            "State": "available",
            "RootDeviceName": self.root_device,
            "RootDeviceType": "ebs",
            "VirtualizationType": "hvm",
            "PlatformDetails": "Windows" if self.is_windows else "Linux/UNIX",
            "Tags": tags.to_list(self.tags),
            **({"ImageOwnerAlias": "amazon"} if self.owner == AMAZON else {}),
            **({"Platform": "windows"} if self.is_windows else {}),
            **({"DeprecationTime": self.deprecated} if self.deprecated else {}),
        }


_FIELDS: Fields[Ec2Image] = {
    "image-id": lambda image: image.id,
    "name": lambda image: image.name,
    "architecture": lambda image: image.architecture,
    "owner-id": lambda image: image.owner,
    "owner-alias": lambda image: image.owner_alias,
    "state": lambda _: "available",
}


class Ec2Images:
    def __init__(self, clock: TimeSource) -> None:
        self._clock = clock
        self._images: dict[str, Ec2Image] = {}

    def publish(self, image: Ec2Image) -> str:
        return self._images.setdefault(image.id, image).id

    def image(self, image_id: str) -> Ec2Image:
        if not image_id.startswith("ami-"):
            raise AwsError("InvalidAMIID.Malformed", f'Invalid id: "{image_id}" (expecting "ami-...")')
        return pick(self._images, [image_id], _NO_IMAGE)[0]

    @action
    def describe_images(self, params: Record) -> Record:
        owners = set(params.get("Owners", ()))
        now = self._clock.now()

        def is_listed(image: Ec2Image) -> bool:
            if owners and not owners & {image.owner, image.owner_alias}:
                return False
            hidden = image.owner != seed.ACCOUNT and image.deprecated and image.deprecated <= now
            return bool(not hidden or params.get("IncludeDeprecated") or params.get("ImageIds"))

        named = filter(is_listed, pick(self._images, params.get("ImageIds"), _NO_IMAGE))
        found = list(filter(matcher(params, _FIELDS, tags.tags_of), named))
        return paged("Images", found, params, page_size(params, 1000), Ec2Image.record)

    @action
    def register_image(self, params: Record) -> Record:
        image = Ec2Image(
            params["Name"],
            params.get("Architecture", "x86_64"),
            self._clock.now(),
            seed.ACCOUNT,
            params.get("RootDeviceName", "/dev/xvda"),
            tags=tags.specified(params, "image")["image"],
        )
        if image.id in self._images:
            raise AwsError("InvalidAMIName.Duplicate", f"The name {image.name} is already in use.")
        return {"ImageId": self.publish(image)}

    @action
    def deregister_image(self, params: Record) -> Record:
        del self._images[self.image(params["ImageId"]).id]
        return {}

    @action
    def enable_image_deprecation(self, params: Record) -> Record:
        self.image(params["ImageId"]).deprecated = params["DeprecateAt"]
        return {"Return": True}
