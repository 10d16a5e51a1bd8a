"""The CLI's connection to a running server."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from tenon.model.errors import InvalidInput, TenonError, Unavailable
from tenon.server.options.access import DEFAULT_ADDRESS
from tenon.server.options.remote import RemoteOptions
from tenon.server.rpc.address import parse_address
from tenon.server.rpc.status import error_from

NOT_SERVED = "NOT_SERVED"
_NOBODY_THERE = "(?i)refused|no such file|resolving|timed? ?out|unreachable|no route"


@contextmanager
def connected(options: RemoteOptions) -> Iterator[grpc.Channel]:
    """A failed call inside the block raises the error that the server raised."""
    try:
        with _channel(options) as channel:
            yield channel
    except grpc.RpcError as failure:
        raise error_from(failure) or _transport_error(failure, options) from None


def _channel(options: RemoteOptions) -> grpc.Channel:
    address = parse_address(options.server or DEFAULT_ADDRESS, "--server")
    settings: list[tuple[str, int | str]] = [
        ("grpc.max_receive_message_length", -1),
        # gRPC would send even a call to loopback through https_proxy.
        ("grpc.enable_http_proxy", int(not address.is_local)),
    ]
    if not options.uses_tls:
        return grpc.insecure_channel(str(address), settings)
    from tenon.server.rpc.certificates import PemFile, TlsFiles

    files = TlsFiles(
        PemFile("--client-cert", options.client_cert),
        PemFile("--client-key", options.client_key),
        PemFile("--server-ca", options.server_ca),
    )
    chain, key, authorities = files.read()
    files.check(chain, key, authorities)
    if options.server_name:
        settings.append(("grpc.ssl_target_name_override", options.server_name))
    return grpc.secure_channel(str(address), grpc.ssl_channel_credentials(authorities, key, chain), settings)


def _transport_error(failure: grpc.RpcError, options: RemoteOptions) -> TenonError:
    address, details = options.server or DEFAULT_ADDRESS, failure.details() or ""
    match failure.code():
        case grpc.StatusCode.UNIMPLEMENTED:
            return InvalidInput(f"the server at {address} does not serve this call", reason=NOT_SERVED)
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return InvalidInput(f"the server at {address} refused the request: {details}")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return Unavailable(f"the server at {address} did not answer in time")
    if "failed to connect" not in details and "resolving" not in details:
        return Unavailable(f"the server at {address} broke off the call")
    if re.search(_NOBODY_THERE, details):
        return Unavailable(f"no server answers at {address}; start one with `tenon serve`, or give --server")
    if not options.uses_tls:
        advice = "if it uses TLS, give --client-cert, --client-key and --server-ca"
    elif "CERTIFICATE_VERIFY_FAILED" in details:
        advice = "its certificate is not from --server-ca, or has expired"
    elif re.search("Hostname Verification|Peer name", details):
        advice = "its certificate is for another name; give that as --server-name"
    else:
        advice = "check that it uses TLS, and that --client-cert is from its --tls-client-ca"
    return Unavailable(f"no connection to the server at {address}: {advice}")
