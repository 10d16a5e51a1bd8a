"""The questions that AWS puts to IAM for each call, after its service authorization reference."""

from typing import NamedTuple

from tenon.sandbox import seed


class Question(NamedTuple):
    action: str
    resource: str
    context: dict


def ec2_arn(kind, name="new"):
    account = "" if kind in ("image", "snapshot") else seed.ACCOUNT
    return f"arn:aws:ec2:{seed.REGION}:{account}:{kind}/{name}"


def iam_arn(kind, name):
    return f"arn:aws:iam::{seed.ACCOUNT}:{kind}/{name}"


def asking_for(tags):
    return {f"aws:RequestTag/{key}": value for key, value in tags.items()} | {"aws:TagKeys": list(tags)}


def carrying(tags):
    return {f"aws:ResourceTag/{key}": value for key, value in tags.items()}


def _tags(pairs):
    return {each["Key"]: each.get("Value", "") for each in pairs}


def _tags_by_kind(*holders):
    return {
        each["ResourceType"]: _tags(each["Tags"]) for h in holders for each in h.get("TagSpecifications", ())
    }


class Questioner:
    """Give it a sandbox's calls in order, since a later one may name what an earlier one made."""

    def __init__(self, instances):
        self._instance_tags = {each.id: each.tags for each in instances}
        self._templates, self._profile_tags, self._roles = {}, {}, {seed.INSTANCE_PROFILE: seed.ROLE}

    def about(self, call):
        found = self._questions(call.action, call.params)
        return [Question(a, r, {"aws:RequestedRegion": seed.REGION} | context) for a, r, context in found]

    def _questions(self, action, params):
        service, _, operation = action.partition(":")
        match operation:
            case "CreateLaunchTemplate":
                self._templates[params["LaunchTemplateName"]] = params
                yield from _creating(action, "launch-template", _tags_by_kind(params))
            case "DeleteLaunchTemplate":
                yield action, *self._template(params.get("LaunchTemplateName"))
            case "CreateFleet":
                yield from self._fleet(params)
            case "RunInstances":
                yield from self._running(params, _tags_by_kind(params))
            case "CreateTags" | "DeleteTags" | "TerminateInstances":
                asked = asking_for(_tags(params.get("Tags", ())))
                for each in params.get("Resources") or params["InstanceIds"]:
                    resource, carried = (
                        self._template(None) if each.startswith("lt-") else self._instance(each)
                    )
                    yield action, resource, asked | carried
            case "GetParameter":
                owner = "" if params["Name"].startswith("/aws/service/") else seed.ACCOUNT
                yield action, f"arn:aws:ssm:{seed.REGION}:{owner}:parameter{params['Name']}", {}
            case _ if service == "iam" and operation != "ListInstanceProfiles":
                yield from self._iam(action, params)
            case _ if service == "sqs":
                name = params.get("QueueName") or params["QueueUrl"].rpartition("/")[2]
                yield action.removesuffix("Batch"), f"arn:aws:sqs:{seed.REGION}:{seed.ACCOUNT}:{name}", {}
            case _ if service == "eks":
                name = params.get("name") or params["clusterName"]
                entry = f"access-entry/{name}/role/{seed.ACCOUNT}/name/id"
                path = entry if operation == "DescribeAccessEntry" else f"cluster/{name}"
                yield action, f"arn:aws:eks:{seed.REGION}:{seed.ACCOUNT}:{path}", {}
            case "GetManagedResource":
                yield action, "*", {"arc-zonal-shift:ResourceIdentifier": params["resourceIdentifier"]}
            case _ if service != "sts":
                yield action, "*", {}

    def _instance(self, instance_id):
        return ec2_arn("instance", instance_id), carrying(self._instance_tags[instance_id])

    def _template(self, name):
        """A template that is named by its id is taken to be like the last one made."""
        made = self._templates[name] if name else list(self._templates.values())[-1]
        return ec2_arn("launch-template"), carrying(_tags_by_kind(made).get("launch-template", {}))

    def _fleet(self, params):
        for kind in ("fleet", "instance", "volume"):
            yield from _creating("ec2:CreateFleet", kind, _tags_by_kind(params))
        for kind in ("image", "subnet"):
            yield "ec2:CreateFleet", ec2_arn(kind), {}
        for config in params["LaunchTemplateConfigs"]:
            name = config["LaunchTemplateSpecification"]["LaunchTemplateName"]
            data = self._templates[name]["LaunchTemplateData"]
            for action in ("ec2:CreateFleet", "ec2:RunInstances"):
                yield action, *self._template(name)
            if not params.get("DryRun"):
                yield from self._running(data, _tags_by_kind(data, params))
        if "SpotOptions" in params:
            yield "ec2:RunInstances", ec2_arn("spot-instances-request"), {}

    def _running(self, data, tags_by_kind):
        for kind in ("instance", "volume", "network-interface"):
            yield from _creating("ec2:RunInstances", kind, tags_by_kind)
        for kind in ("image", "snapshot", "subnet", "security-group"):
            yield "ec2:RunInstances", ec2_arn(kind), {}
        if "CapacityReservationTarget" in data.get("CapacityReservationSpecification", {}):
            yield "ec2:RunInstances", ec2_arn("capacity-reservation"), {}
        if "GroupId" in data.get("Placement", {}):
            yield "ec2:RunInstances", ec2_arn("placement-group"), {}
        if profile := data.get("IamInstanceProfile"):
            yield _passing(self._roles[profile["Name"]])

    def _iam(self, action, params):
        name = params.get("InstanceProfileName")
        resource = iam_arn("instance-profile", name) if name else iam_arn("role", params["RoleName"])
        if action == "iam:CreateInstanceProfile":
            tags = self._profile_tags[name] = _tags(params.get("Tags", ()))
            yield action, resource, asking_for(tags)
            yield "iam:TagInstanceProfile", resource, asking_for(tags)
            return
        yield action, resource, carrying(self._profile_tags.get(name, {}))
        if action == "iam:AddRoleToInstanceProfile":
            self._roles[name] = params["RoleName"]
            yield _passing(params["RoleName"])


def _creating(action, kind, tags_by_kind):
    asked = asking_for(tags_by_kind.get(kind, {}))
    yield action, ec2_arn(kind), asked
    if kind in tags_by_kind:
        yield "ec2:CreateTags", ec2_arn(kind), asked | {"ec2:CreateAction": action.partition(":")[2]}


def _passing(role):
    return "iam:PassRole", iam_arn("role", role), {"iam:PassedToService": "ec2.amazonaws.com"}
