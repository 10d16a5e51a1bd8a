"""Launch templates, each with a single version."""

import base64
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from tenon.sandbox.consistency import LONG_AGO, Consistency
from tenon.sandbox.ec2 import tags
from tenon.sandbox.ec2.filters import Fields, matcher
from tenon.sandbox.ec2.tokens import Tokens
from tenon.sandbox.service import AwsError, Record, TimeSource, action, page_size, paged

_NAME = re.compile(r"[A-Za-z0-9().\-/_]{3,128}")
_MOST_TEMPLATES = 5000
_LARGEST_USER_DATA = 16_384
_SWITCH = ("enabled", "disabled")
_CHOICES = {
    ("CpuOptions", "NestedVirtualization"): _SWITCH,
    ("MetadataOptions", "HttpEndpoint"): _SWITCH,
    ("MetadataOptions", "HttpProtocolIpv6"): _SWITCH,
    ("MetadataOptions", "InstanceMetadataTags"): _SWITCH,
    ("MetadataOptions", "HttpTokens"): ("required", "optional"),
    ("MetadataOptions", "HttpPutResponseHopLimit"): range(1, 65),
    ("CapacityReservationSpecification", "CapacityReservationPreference"): (
        *("open", "none", "capacity-reservations-only"),
    ),
    ("Placement", "Tenancy"): ("default", "dedicated", "host"),
}
_TAGGABLE = ("instance", "volume", "network-interface", "spot-instances-request")


@dataclass(slots=True)
class Ec2LaunchTemplate:
    id: str
    name: str
    data: Record
    user_data: str
    instance_tags: Mapping[str, str]
    tags: Mapping[str, str]
    created: datetime
    visible_from: float

    def record(self) -> Record:
        return {
            "LaunchTemplateId": self.id,
            "LaunchTemplateName": self.name,
            "CreateTime": self.created,
            "DefaultVersionNumber": 1,
            "LatestVersionNumber": 1,
            "Tags": tags.to_list(self.tags),
        }

    def check_version(self, version: str) -> None:
        if version not in ("1", "$Latest", "$Default"):
            raise AwsError("InvalidLaunchTemplateId.VersionNotFound", f"There is no version {version}.")


_FIELDS: Fields[Ec2LaunchTemplate] = {"launch-template-name": lambda template: template.name}


class Ec2LaunchTemplates:
    def __init__(self, clock: TimeSource, consistency: Consistency) -> None:
        self._clock = clock
        self._consistency = consistency
        self._tokens = Tokens(longest=128)
        self._by_name: dict[str, Ec2LaunchTemplate] = {}
        self._by_id: dict[str, Ec2LaunchTemplate] = {}

    def with_id(self, template_id: str) -> Ec2LaunchTemplate:
        return self._visible(self._by_id, template_id, "InvalidLaunchTemplateId.NotFound")

    def named(self, name: str) -> Ec2LaunchTemplate:
        return self._visible(self._by_name, name, "InvalidLaunchTemplateName.NotFoundException")

    def referred_to(self, params: Record) -> Ec2LaunchTemplate:
        if ("LaunchTemplateId" in params) == ("LaunchTemplateName" in params):
            raise AwsError("InvalidParameterCombination", "Give either a launch template's id or its name.")
        if "LaunchTemplateId" in params:
            return self.with_id(params["LaunchTemplateId"])
        return self.named(params["LaunchTemplateName"])

    @action
    def create_launch_template(self, params: Record) -> Record:
        return self._tokens.once(params, self._create)

    @action
    def describe_launch_templates(self, params: Record) -> Record:
        named = [
            *map(self.with_id, params.get("LaunchTemplateIds", ())),
            *map(self.named, params.get("LaunchTemplateNames", ())),
        ] or [template for template in self._by_id.values() if self._consistency.shows(template.visible_from)]
        found = list(filter(matcher(params, _FIELDS, tags.tags_of), named))
        return paged(
            "LaunchTemplates", found, params, page_size(params, 200, smallest=1), Ec2LaunchTemplate.record
        )

    @action
    def describe_launch_template_versions(self, params: Record) -> Record:
        template = self.referred_to(params)
        for version in params.get("Versions", ()):
            template.check_version(version)
        only = {"VersionNumber": 1, "DefaultVersion": True, "LaunchTemplateData": template.data}
        return {"LaunchTemplateVersions": [template.record() | only]}

    @action
    def delete_launch_template(self, params: Record) -> Record:
        template = self.referred_to(params)
        del self._by_name[template.name], self._by_id[template.id]
        return {"LaunchTemplate": template.record()}

    def _create(self, params: Record) -> Record:
        name, data = params["LaunchTemplateName"], params["LaunchTemplateData"]
        if not _NAME.fullmatch(name):
            raise AwsError("InvalidLaunchTemplateName.MalformedException", f"The name '{name}' is not valid.")
        if name in self._by_name:
            raise AwsError("InvalidLaunchTemplateName.AlreadyExistsException", f"'{name}' is already in use.")
        if len(self._by_name) >= _MOST_TEMPLATES:
            raise AwsError("LaunchTemplateLimitExceeded", f"A region holds {_MOST_TEMPLATES} templates.")
        template = replace(
            unsaved_template(data, self._clock.now()),
            id=f"lt-0{secrets.token_hex(8)}",
            name=name,
            tags=tags.specified(params, "launch-template")["launch-template"],
            visible_from=self._consistency.visible_from(),
        )
        self._by_name[name] = self._by_id[template.id] = template
        return {"LaunchTemplate": template.record()}

    def _visible(self, templates: Mapping[str, Ec2LaunchTemplate], key: str, code: str) -> Ec2LaunchTemplate:
        template = templates.get(key)
        if template is None or not self._consistency.shows(template.visible_from):
            raise AwsError(code, f"The specified launch template, {key}, does not exist.")
        return template


def unsaved_template(data: Record, now: datetime) -> Ec2LaunchTemplate:
    """Validates launch settings, and returns them as a template with no id or name."""
    _check_choices(data)
    user_data = _decode_user_data(data.get("UserData", ""))
    return Ec2LaunchTemplate(
        "", "", data, user_data, tags.specified(data, *_TAGGABLE)["instance"], {}, now, LONG_AGO
    )


def _check_choices(data: Record) -> None:
    for (group, option), allowed in _CHOICES.items():
        value = data.get(group, {}).get(option)
        if value is not None and value not in allowed:
            raise AwsError("InvalidParameterValue", f"'{value}' is not valid for {group}.{option}.")


def _decode_user_data(encoded: str) -> str:
    try:
        raw = base64.b64decode(encoded, validate=True)
    except ValueError as error:
        raise AwsError("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.") from error
    if len(raw) > _LARGEST_USER_DATA:
        raise AwsError("InvalidUserData.Malformed", f"User data is limited to {_LARGEST_USER_DATA} bytes.")
    return raw.decode(errors="replace")
