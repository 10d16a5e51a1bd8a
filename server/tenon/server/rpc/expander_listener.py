"""The expander's own gRPC server. Cluster Autoscaler insists on TLS for it, and shows no certificate."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc

from tenon.model.errors import InvalidInput
from tenon.server.options.autoscaler import ExpanderOptions
from tenon.server.rpc.address import parse_tcp_address
from tenon.server.rpc.certificates import PemFile
from tenon.server.rpc.registry import Registry
from tenon.server.rpc.self_signed import ensure_certificate

_FLAG = "--expander-listen"
_OPTIONS = [
    # Receiving one takes about three times its size in memory.
    ("grpc.max_receive_message_length", 768 << 20),
    ("grpc.http2.max_frame_size", (1 << 24) - 1),
    ("grpc.http2.lookahead_bytes", 64 << 20),
    ("grpc.so_reuseport", 0),
]


class ExpanderListener:
    def __init__(self, options: ExpanderOptions, registry: Registry) -> None:
        address = parse_tcp_address(options.expander_listen, _FLAG)
        if not address.is_local:
            raise InvalidInput(f"{address} is not loopback, and callers show no certificate", field=_FLAG)
        pair = ensure_certificate(
            PemFile("--expander-cert", options.expander_cert),
            PemFile("--expander-key", options.expander_key or f"{options.expander_cert}.key"),
            address.host,
        )
        # A request is read only once it has the thread, so one at a time is in memory.
        self._server = grpc.server(
            ThreadPoolExecutor(1, thread_name_prefix="rpc-expander"),
            options=_OPTIONS,
            maximum_concurrent_rpcs=4,
        )
        for name, handlers in registry.handlers.items():
            self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
        if address.host == "localhost":
            address = replace(address, host="127.0.0.1")
        try:
            port = self._server.add_secure_port(str(address), grpc.ssl_server_credentials([pair]))
        except RuntimeError:
            raise InvalidInput(f"cannot listen on {address}; is it in use?", field=_FLAG) from None
        self.address = str(replace(address, port=port))

    def start(self) -> None:
        self._server.start()

    def stop(self) -> None:
        """Cluster Autoscaler asks its next expander about a call that is cut short."""
        self._server.stop(0)
