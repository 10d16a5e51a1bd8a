"""Who may call the server, and for what."""

from dataclasses import dataclass

from tenon.server.options.base import option

DEFAULT_ADDRESS = "127.0.0.1:50051"


@dataclass(frozen=True)
class AccessOptions:
    PANEL = "Access"

    listen: str = option(DEFAULT_ADDRESS, "HOST:PORT or unix:PATH.", metavar="ADDRESS")
    tls_cert: str = option("", "The server's certificate chain, for mutual TLS.", metavar="PEM")
    tls_key: str = option("", "Its private key.", metavar="PEM")
    tls_client_ca: str = option("", "Whoever has a certificate from this CA may call.", metavar="PEM")
    insecure: bool = option(False, "Allow plaintext, and so any caller, beyond loopback.")
    read_only: bool = option(False, "Serve the catalog and simulations, and refuse the rest.")
    inline_manifests: bool = option(True, "Let Create bring its own manifests.")
    max_concurrent_rpcs: int = option(512, "Calls that wait beyond this are refused.", min=1, metavar="N")
    max_message_mib: int = option(256, "The largest request.", min=1, max=2047, metavar="MIB")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls_cert or self.tls_key or self.tls_client_ca)
