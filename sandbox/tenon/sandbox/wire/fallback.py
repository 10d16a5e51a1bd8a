"""moto, for every action that the layer does not answer itself."""

import itertools
import threading

from botocore.awsrequest import AWSRequest

from tenon.sandbox import seed
from tenon.sandbox.service import AwsError
from tenon.sandbox.wire.messages import Request, Response

_LOCK = threading.Lock()  # moto's state is global, and not thread-safe.
_ACCOUNTS = itertools.count(900_000_000_000)


class Moto:
    """Forwards calls to moto, under a hidden account id that keeps sandboxes apart."""

    def __init__(self) -> None:
        self._account = str(next(_ACCOUNTS))

    def respond(self, service: str, request: Request) -> Response:
        # Imported late: it takes seconds, and most sandboxes never need it.
        from moto.core.botocore_stubber import BotocoreStubber

        host = "iam.amazonaws.com" if service == "iam" else f"{service}.{seed.REGION}.amazonaws.com"
        prepared = AWSRequest(
            request.method,
            f"https://{host}{request.path}",
            {**request.headers, "host": host, "x-moto-account-id": self._account},
            request.body.replace(seed.ACCOUNT.encode(), self._account.encode()),
        ).prepare()
        unsupported = AwsError("NotImplemented", f"The sandbox cannot answer this {service} call.", 501)
        try:
            with _LOCK:
                reply = BotocoreStubber().process_request(prepared)
        except (NotImplementedError, ImportError) as error:
            raise unsupported from error
        if reply is None:
            raise unsupported
        status, headers, body = reply
        content = body.encode() if isinstance(body, str) else body or b""
        return Response(status, dict(headers), content.replace(self._account.encode(), seed.ACCOUNT.encode()))
