"""Tags, and EC2's limits on them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from tenon.sandbox.service import AwsError, Record, action

_MOST_TAGS = 50
_LONGEST_KEY = 128
_LONGEST_VALUE = 256
_RESERVED = "aws:"


class Tagged(Protocol):
    tags: Mapping[str, str]  # Replaced whole, never changed, so that a reader needs no lock.


def tags_of(resource: Tagged) -> Mapping[str, str]:
    return resource.tags


def to_list(tags: Mapping[str, str]) -> list[Record]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def from_list(entries: Iterable[Record]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for entry in entries:
        key, value = entry.get("Key", ""), entry.get("Value", "")
        if not 0 < len(key) <= _LONGEST_KEY:
            raise AwsError("InvalidParameterValue", f"Tag keys must have 1 to {_LONGEST_KEY} characters.")
        if len(value) > _LONGEST_VALUE:
            raise AwsError(
                "InvalidParameterValue", f"The value of tag '{key}' is over {_LONGEST_VALUE} long."
            )
        if key.lower().startswith(_RESERVED):
            raise AwsError("InvalidParameterValue", "Tag keys starting with 'aws:' are reserved.")
        if key in tags:
            raise AwsError("InvalidParameterValue", f"Duplicate tag key '{key}' specified.")
        tags[key] = value
    return merged(tags)


def merged(*layers: Mapping[str, str]) -> dict[str, str]:
    tags = {key: value for layer in layers for key, value in layer.items()}
    if sum(not key.startswith(_RESERVED) for key in tags) > _MOST_TAGS:
        raise AwsError("TagLimitExceeded", f"A resource can have at most {_MOST_TAGS} tags.")
    return tags


def specified(params: Mapping[str, list[Record]], *allowed: str) -> dict[str, dict[str, str]]:
    """A request's `TagSpecifications`, for each resource type that it may name."""
    tags: dict[str, dict[str, str]] = {kind: {} for kind in allowed}
    for specification in params.get("TagSpecifications", ()):
        kind = specification.get("ResourceType")
        if kind not in tags:
            raise AwsError("InvalidParameterValue", f"'{kind}' is not a valid taggable resource type here.")
        if tags[kind] or not specification.get("Tags"):
            raise AwsError("InvalidParameterValue", f"Give one tag specification for '{kind}', with tags.")
        tags[kind] = from_list(specification["Tags"])
    return tags


class Tags:
    def __init__(self, finders: Mapping[str, Callable[[str], Tagged]]) -> None:
        """`finders` maps an id prefix to a function that returns the resource or raises its NotFound."""
        self._finders = finders

    @action
    def create_tags(self, params: Record) -> Record:
        added = from_list(params["Tags"])
        updates = [(resource, merged(resource.tags, added)) for resource in self._resources(params)]
        for resource, tags in updates:
            resource.tags = tags
        return {}

    @action
    def delete_tags(self, params: Record) -> Record:
        def is_doomed(key: str, value: str) -> bool:
            if "Tags" not in params:
                return not key.startswith(_RESERVED)
            return any(tag.get("Key") == key and tag.get("Value", value) == value for tag in params["Tags"])

        for resource in self._resources(params):
            resource.tags = {key: value for key, value in resource.tags.items() if not is_doomed(key, value)}
        return {}

    def _resources(self, params: Record) -> list[Tagged]:
        resources = []
        for resource_id in params["Resources"]:
            find = self._finders.get(resource_id.partition("-")[0])
            if find is None:
                raise AwsError("InvalidID", f"The ID '{resource_id}' is not valid")
            resources.append(find(resource_id))
        return resources
