"""A client for a sandbox in another process, with the same methods as `Sandbox`."""

import http.client
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

import boto3
import orjson
from pydantic import TypeAdapter

from tenon.sandbox import seed
from tenon.sandbox.calls import AwsCall
from tenon.sandbox.ec2.instance import Ec2Instance
from tenon.sandbox.faults import Fault, FaultControls
from tenon.sandbox.loopback import is_loopback
from tenon.sandbox.remote.controls import PREFIX
from tenon.sandbox.services.queue import QueueDepth
from tenon.sandbox.wire.session import SessionAt

_TIMEOUT_SECONDS = 120
_FAULTS = TypeAdapter(tuple[Fault, ...])
_INSTANCES = TypeAdapter(list[Ec2Instance])


class RemoteFaults(FaultControls):
    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask

    def inject(self, fault: Fault) -> None:
        self._ask("faults/inject", fault=fault)

    def active(self) -> tuple[Fault, ...]:
        return _FAULTS.validate_python(self._ask("faults/active"))

    def clear(self, kind: str | None = None) -> None:
        self._ask("faults/clear", kind=kind)


class RemoteCalls:
    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask

    def __getitem__(self, action: str) -> int:
        return self.counts()[action]

    def counts(self) -> Counter[str]:
        return Counter(self._ask("calls/counts"))

    def recent(self, action: str | None = None) -> list[AwsCall]:
        return [AwsCall(**call) for call in self._ask("calls/recent", action=action)]

    def permissions(self) -> set[str]:
        return set(self._ask("calls/permissions"))

    def reset(self) -> None:
        self._ask("calls/reset")


class RemoteSandbox:
    """Thread-safe. Raises ValueError if the sandbox refuses, and ConnectionError if it is unreachable."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        if address.scheme != "http" or not is_loopback(address.hostname or "") or not address.port:
            raise ValueError(f"a sandbox's URL is on loopback, such as http://127.0.0.1:4566, not {url!r}")
        self.url = url
        self.faults = RemoteFaults(self._ask)
        self.calls = RemoteCalls(self._ask)

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables that point an AWS client at this sandbox."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": seed.REGION,
            "AWS_DEFAULT_REGION": seed.REGION,
            "AWS_ACCESS_KEY_ID": "sandbox",
            "AWS_SECRET_ACCESS_KEY": "sandbox",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def session(self) -> boto3.Session:
        return SessionAt(self.url)

    def instances(self, state: str | None = None) -> list[Ec2Instance]:
        return _INSTANCES.validate_python(self._ask("instances", state=state))

    def interrupt(
        self,
        kind: str,
        instance_id: str,
        *,
        start: datetime | None = None,
        state: str = "terminated",
        sns: bool = False,
    ) -> str:
        return str(
            self._ask("interrupt", kind=kind, instance_id=instance_id, start=start, state=state, sns=sns)
        )

    def interrupt_many(self, kind: str, instance_ids: Iterable[str]) -> list[str]:
        return list(self._ask("interrupt-many", kind=kind, instance_ids=list(instance_ids)))

    def recover(self, instance_id: str) -> None:
        self._ask("recover", instance_id=instance_id)

    def shift_zone(self, zone: str, seconds: float | None = None) -> None:
        self._ask("shift-zone", zone=zone, seconds=seconds)

    def end_shifts(self) -> None:
        self._ask("end-shifts")

    def enqueue(self, bodies: Iterable[str]) -> None:
        self._ask("enqueue", bodies=list(bodies))

    def queue_depth(self) -> QueueDepth:
        return QueueDepth(*self._ask("queue-depth"))

    def release_images(self) -> None:
        self._ask("release-images")

    def _ask(self, control: str, **arguments: object) -> Any:
        link = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=_TIMEOUT_SECONDS)
        try:
            link.request(
                "POST", PREFIX + control, orjson.dumps(arguments), {"Content-Type": "application/json"}
            )
            response = link.getresponse()
            content = orjson.loads(response.read())
            if response.status == 200:
                return content
            problem = content["error"]
        except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError) as error:
            raise ConnectionError(f"no sandbox answers at {self.url}") from error
        finally:
            link.close()
        raise ValueError(problem)
