"""How a node class picks what it launches with and into. Terms are ORed; fields are ANDed."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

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


class Term(Schema):
    """Karpenter takes some terms that mix ways to select, and goes by the strongest way alone."""

    # The fields of each way, the strongest way first.
    ways: ClassVar[tuple[tuple[str, ...], ...]]

    @property
    def unused(self) -> list[str]:
        given = [names for way in self.ways if (names := [name for name in way if getattr(self, name)])]
        return [name for names in given[1:] for name in names]

    @property
    def matches_all(self) -> bool:
        return not any(getattr(self, name) for way in self.ways for name in way)

    def as_used(self) -> tuple[Self, ...]:
        blank = {name: type(self).model_fields[name].default for name in self.unused}
        return (self.model_copy(update=blank) if blank else self,)


class SubnetTerm(Term):
    ways: ClassVar = (("id",), ("tags",))

    id: Annotated[Text, matching(r"subnet-[0-9a-z]+", "a subnet id")] = ""
    tags: _Tags = FrozenMap()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.matches_all:
            raise FieldError("needs id or tags")
        return self


class SecurityGroupTerm(Term):
    ways: ClassVar = (("id",), ("name",), ("tags",))

    id: Annotated[Text, matching(r"sg-[0-9a-z]+", "a security group id")] = ""
    name: Text = ""
    tags: _Tags = FrozenMap()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.matches_all:
            raise FieldError("needs id, name or tags")
        return self


class ReservationTerm(Term):
    ways: ClassVar = (("id", "tags", "owner_id", "instance_match_criteria"),)

    id: Annotated[Text, matching(r"cr-[0-9a-z]+", "a capacity reservation id")] = ""
    tags: _Tags = FrozenMap()
    owner_id: Annotated[Text, matching(r"[0-9]{12}", "a quoted account id")] = Field("", alias="ownerID")
    instance_match_criteria: Literal["open", "targeted"] | None = None

    @property
    def unused(self) -> list[str]:
        if self.tags or self.instance_match_criteria:
            return []
        return sorted(self.model_fields_set - {"id"})

    def as_used(self) -> tuple[Self, ...]:
        """An id selects its reservation beside whatever the other fields do."""
        by_id = (type(self).model_construct(id=self.id),) if self.id else ()
        is_search = self.tags or self.instance_match_criteria
        return (*by_id, *([self.model_copy(update={"id": ""})] if is_search else ()))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.model_fields_set - {"owner_id"}:
            raise FieldError("needs id, tags or instanceMatchCriteria")
        return self


def not_all_mixed(*names: str) -> AfterValidator:
    """Karpenter refuses such a field beside another only if every term has it so."""

    def check(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        for name in names if terms else ():
            others = [own for way in terms[0].ways for own in way if own != name]
            if all(getattr(term, name) and any(getattr(term, own) for own in others) for term in terms):
                raise FieldError("must be the term's only field", 0, name)
        return terms

    return AfterValidator(check)


class PlacementGroupSelector(Schema):
    name: Annotated[Text, matching(r"[ -~]{1,255}", "a placement group's name")] = ""
    id: Annotated[Text, matching(r"pg-[0-9a-z]+", "a placement group id")] = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        exactly_one(self, "name", "id")
        return self


class AmiTerm(Term):
    ways: ClassVar = (("alias",), ("id",), ("ssm_parameter",), ("name", "tags", "owner"))

    alias: Text = ""
    id: Annotated[Text, matching(r"ami-[0-9a-z]+", "an image id")] = ""
    name: Text = ""
    owner: Annotated[Text, matching(r"|[0-9]{12}|[a-z][a-z-]*", "a quoted account id, self or amazon")] = ""
    tags: _Tags = FrozenMap()
    ssm_parameter: Text = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        # With no owner either, the term would select the newest image that anyone has published.
        if self.matches_all or self.model_fields_set == {"owner"}:
            raise FieldError("needs alias, id, ssmParameter, name or tags")
        if (self.alias or self.id) and set(self.unused) - {"ssm_parameter"}:
            raise FieldError("must be the term's only field", "alias" if self.alias else "id")
        if self.alias:
            AmiAlias.parse(self.alias)
        return self
