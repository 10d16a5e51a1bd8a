"""Client tokens: a repeated request gets its first answer again."""

import hashlib
from collections import OrderedDict

import orjson

from tenon.sandbox.service import AwsError, Handler, Record

_MOST_REMEMBERED = 100_000


class Tokens:
    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._answers = OrderedDict[str, tuple[bytes, Record]]()

    def __contains__(self, token: str) -> bool:
        return token in self._answers

    def once(self, params: Record, handle: Handler) -> Record:
        """A request that raises leaves its token unused."""
        token = params.get("ClientToken")
        if not token:
            return handle(params)
        if len(token) > self._longest or not token.isascii():
            raise AwsError(
                "InvalidParameterValue", f"A client token is at most {self._longest} ASCII characters."
            )
        digest = hashlib.sha256(orjson.dumps(params, option=orjson.OPT_SORT_KEYS)).digest()
        if token not in self._answers:
            self._answers[token] = digest, handle(params)
            if len(self._answers) > _MOST_REMEMBERED:
                self._answers.popitem(last=False)
        first_digest, answer = self._answers[token]
        if digest != first_digest:
            raise AwsError("IdempotentParameterMismatch", "The client token was used with other parameters.")
        return answer
