"""How a node class picks what it launches with and into. Terms are ORed; fields are ANDed."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from tenon.model.frozen import FrozenMap
from tenon.model.manifests.schema import FieldError, Schema, Text, exactly_one, frozen, matching, must


class AmiFamily(StrEnum):
    AL2 = "AL2"
    AL2023 = "AL2023"
    BOTTLEROCKET = "Bottlerocket"
    WINDOWS_2019 = "Windows2019"
    WINDOWS_2022 = "Windows2022"
    WINDOWS_2025 = "Windows2025"
    CUSTOM = "Custom"

    @property
    def is_windows(self) -> bool:
        return self.startswith("Windows")


_ALIAS_FAMILIES = {family.lower(): family for family in AmiFamily if family is not AmiFamily.CUSTOM}


class AmiAlias(NamedTuple):
    family: AmiFamily
    # `latest`, or a release as written: `v20240807`, `v1.46.0`.
    version: str

    @classmethod
    def parse(cls, text: str) -> "AmiAlias":
        match = re.fullmatch(r"([a-z0-9]+)@([A-Za-z0-9.-]+)", text)
        if not match or match[1] not in _ALIAS_FAMILIES or len(text) > 30:
            families = ", ".join(_ALIAS_FAMILIES)
            raise FieldError(f"write it as FAMILY@VERSION, like al2023@latest; families: {families}", "alias")
        alias = cls(_ALIAS_FAMILIES[match[1]], match[2])
        if alias.family.is_windows and alias.version != "latest":
            raise FieldError("Windows aliases have only @latest", "alias")
        return alias

    def is_before(self, major: int, minor: int) -> bool:
        """Whether the alias pins a release, numbered like `v1.46.0`, older than this one."""
        match = re.match(r"v?([0-9]+)\.([0-9]+)", self.version)
        return match is not None and (int(match[1]), int(match[2])) < (major, minor)


_Filled = Annotated[Text, must(bool, "allowed: selector tags need a key and a value, or * for any value")]
_Tags = Annotated[Mapping[_Filled, _Filled], Field(max_length=20), frozen]


class SubnetTerm(Schema):
    id: Annotated[Text, matching(r"subnet-[0-9a-z]+", "a subnet id")] = ""
    tags: _Tags = FrozenMap()

    @model_validator(mode="after")
    def _check(self) -> Self:
        exactly_one(self, "id", "tags")
        return self


class SecurityGroupTerm(Schema):
    id: Annotated[Text, matching(r"sg-[0-9a-z]+", "a security group id")] = ""
    name: Text = ""
    tags: _Tags = FrozenMap()

    @model_validator(mode="after")
    def _check(self) -> Self:
        exactly_one(self, "id", "name", "tags")
        return self


class ReservationTerm(Schema):
    id: Annotated[Text, matching(r"cr-[0-9a-z]+", "a capacity reservation id")] = ""
    tags: _Tags = FrozenMap()
    owner_id: Annotated[Text, matching(r"[0-9]{12}", "a quoted account id")] = Field("", alias="ownerID")
    instance_match_criteria: Literal["open", "targeted"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.id and (self.tags or self.owner_id or self.instance_match_criteria):
            raise FieldError("must be the term's only field", "id")
        if not (self.id or self.tags or self.instance_match_criteria):
            raise FieldError("needs id, tags or instanceMatchCriteria")
        return self


class PlacementGroupSelector(Schema):
    name: Annotated[Text, matching(r"[ -~]{1,255}", "a placement group's name")] = ""
    id: Annotated[Text, matching(r"pg-[0-9a-z]+", "a placement group id")] = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        exactly_one(self, "name", "id")
        return self


class AmiTerm(Schema):
    alias: Text = ""
    id: Annotated[Text, matching(r"ami-[0-9a-z]+", "an image id")] = ""
    name: Text = ""
    owner: Annotated[Text, matching(r"[0-9]{12}|[a-z][a-z-]*", "a quoted account id, self or amazon")] = ""
    tags: _Tags = FrozenMap()
    ssm_parameter: Text = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways = (self.alias, self.id, self.ssm_parameter, self.name or self.tags)
        if sum(map(bool, ways)) != 1:
            raise FieldError("needs exactly one of alias, id, ssmParameter, or name and tags")
        if self.owner and not (self.name or self.tags):
            raise FieldError("goes only with name or tags", "owner")
        if self.alias:
            AmiAlias.parse(self.alias)
        return self
