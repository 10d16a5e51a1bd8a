"""Where the server may listen, and the opening of that address."""

import os
import socket
import stat
from contextlib import suppress
from dataclasses import replace
from functools import partial

import grpc

from tenon.model.errors import InvalidInput
from tenon.server.options.access import AccessOptions
from tenon.server.rpc.address import TcpAddress, UnixAddress, parse_address


def permitted_address(options: AccessOptions) -> TcpAddress | UnixAddress:
    address = parse_address(options.listen, "--listen")
    if options.uses_tls and options.insecure:
        raise InvalidInput("contradicts the --tls options; give one or the other", field="--insecure")
    if not (address.is_local or options.uses_tls or options.insecure):
        problem = (
            f"{options.listen} is not loopback, and whoever can call Tenon can launch instances; give "
            "--tls-cert, --tls-key and --tls-client-ca for mutual TLS, or accept the risk with --insecure"
        )
        raise InvalidInput(problem, field="--listen")
    return address


def bind(server: grpc.Server, options: AccessOptions) -> TcpAddress | UnixAddress:
    """The address that the server now has."""
    address = permitted_address(options)
    add_port = partial(server.add_insecure_port)
    if options.uses_tls:
        from tenon.server.rpc.tls import ServerTls

        add_port = partial(server.add_secure_port, server_credentials=ServerTls(options).credentials())
    try:
        if isinstance(address, UnixAddress):
            _require_free(address.path)
            # A chmod afterwards would leave a moment in which anyone could connect.
            umask = os.umask(0o177)
            try:
                add_port(str(address))
            finally:
                os.umask(umask)
            return address
        if address.host != "localhost":
            return replace(address, port=add_port(str(address)))
        # Not left to the resolver, since plaintext was allowed on the promise of loopback.
        port = add_port(f"127.0.0.1:{address.port}")
        with suppress(RuntimeError):
            add_port(f"[::1]:{port}")
        return replace(address, port=port)
    except RuntimeError:
        problem = f"cannot listen on {address}; is it in use, or out of this user's reach?"
        raise InvalidInput(problem, field="--listen") from None


def _require_free(path: str) -> None:
    """gRPC replaces any socket at the path: rightly a dead server's, but also one that is in use."""
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise InvalidInput(f"there is no folder {os.path.dirname(path)}", field="--listen")
    if not os.path.exists(path):
        return
    if not stat.S_ISSOCK(os.stat(path).st_mode):
        raise InvalidInput(f"{path} exists and is not a socket", field="--listen")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            return
        except OSError:
            pass
    raise InvalidInput(f"{path} is in use", field="--listen")
