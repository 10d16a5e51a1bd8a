"""How a command reaches a running server."""

from dataclasses import dataclass

from tenon.server.options.base import option


@dataclass(frozen=True)
class RemoteOptions:
    PANEL = "A running server"

    server: str = option("", "Ask the server at HOST:PORT or unix:PATH.", metavar="ADDRESS")
    client_cert: str = option("", "This client's certificate chain, for mutual TLS.", metavar="PEM")
    client_key: str = option("", "Its private key.", metavar="PEM")
    server_ca: str = option("", "The CA of the server's certificate.", metavar="PEM")
    server_name: str = option("", "The name in that certificate. Default: --server's host.", metavar="NAME")

    @property
    def uses_tls(self) -> bool:
        return bool(self.client_cert or self.client_key or self.server_ca or self.server_name)
