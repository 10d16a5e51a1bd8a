"""cloudformation/tenon.yaml as CloudFormation would fill it in, and as much of IAM's logic as it uses."""

import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import yaml

from tenon.sandbox import seed

TEMPLATE = Path(__file__).parents[2] / "cloudformation" / "tenon.yaml"
IN_SANDBOX = {"ClusterName": seed.CLUSTER, "NodeRoleName": seed.ROLE, "InterruptionQueueName": seed.QUEUE}


class _Loader(yaml.SafeLoader):
    pass


def _function(loader, name, node):
    is_list = isinstance(node, yaml.SequenceNode)
    return {f"!{name}": loader.construct_sequence(node, deep=True) if is_list else node.value}


_Loader.add_multi_constructor("!", _function)


class Stack:
    def __init__(self, path=TEMPLATE, **given):
        self._template = template = yaml.load(path.read_text(), _Loader)
        self._names = {name: name for name in template["Resources"]} | {
            "AWS::Partition": "aws",
            "AWS::Region": seed.REGION,
            "AWS::AccountId": seed.ACCOUNT,
            "AWS::URLSuffix": "amazonaws.com",
        }
        for name, parameter in template["Parameters"].items():
            text = given.get(name, parameter.get("Default"))
            self._names[name] = text.split(",") if parameter["Type"] == "CommaDelimitedList" else text

    def properties(self, resource):
        """None if the resource's condition leaves it out."""
        found = self._template["Resources"][resource]
        return self._filled(found["Properties"]) if self._holds(found.get("Condition")) else None

    def statements(self, *policies):
        """Those of Tenon's role, unless policies are named."""
        policies = policies or self.properties("TenonRole")["ManagedPolicyArns"]
        return [each for name in policies for each in self.properties(name)["PolicyDocument"]["Statement"]]

    def _holds(self, condition):
        return condition is None or self._filled(self._template["Conditions"][condition])

    def _value(self, name):
        role, _, attribute = name.partition(".")
        if attribute == "Arn":
            return f"arn:aws:iam::{seed.ACCOUNT}:role/{self.properties(role).get('RoleName', role)}"
        return self._names[name]

    def _filled(self, value):
        match value:
            case {"!Ref": name} | {"!GetAtt": name}:
                return self._value(name)
            case {"!Sub": [text, extra]}:
                own = self._filled(extra)
                return re.sub(r"\$\{(.+?)\}", lambda name: own.get(name[1]) or self._value(name[1]), text)
            case {"!Sub": text}:
                return self._filled({"!Sub": [text, {}]})
            case {"!If": [condition, yes, no]}:
                return self._filled(yes if self._holds(condition) else no)
            case {"!Equals": [one, other]}:
                return self._filled(one) == self._filled(other)
            case {"!Not": [condition]}:
                return not self._filled(condition)
            case {"!Join": [sign, parts]}:
                return sign.join(self._filled(parts))
            case {"!Split": [sign, text]}:
                return self._filled(text).split(sign)
            case dict():
                return {key: self._filled(each) for key, each in value.items()}
            case list():
                return [self._filled(each) for each in value]
        return value


def as_list(value):
    return value if isinstance(value, list) else [value]


@cache
def granted_actions():
    """With every option on. tests/e2e/test_iam.py holds the server to the policy without them."""
    statements = Stack(**IN_SANDBOX, AllowAdoption="true").statements()
    return frozenset(action for each in statements for action in as_list(each["Action"]))


def allowing(statements, action, resource, context):
    """The ids of the statements that allow the request."""
    return [
        each["Sid"]
        for each in statements
        if each["Effect"] == "Allow"
        and action in as_list(each["Action"])
        and any(fnmatchcase(resource, pattern) for pattern in as_list(each["Resource"]))
        and all(
            _OPERATORS[operator](context.get(key), as_list(wanted))
            for operator, tests in each.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    ]


_OPERATORS = {
    "Null": lambda value, wanted: wanted == ["true" if value in (None, []) else "false"],
    "StringEquals": lambda value, wanted: value in wanted,
    "ForAllValues:StringLike": lambda values, patterns: all(
        any(fnmatchcase(value, pattern) for pattern in patterns) for value in values or ()
    ),
}
