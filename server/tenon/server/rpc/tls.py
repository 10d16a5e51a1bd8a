"""The server's side of mutual TLS. Its files are read again for each new connection."""

import threading

import grpc
import structlog
from prometheus_client import Gauge

from tenon.model.errors import InvalidInput
from tenon.server.options.access import AccessOptions
from tenon.server.rpc.certificates import PemFile, TlsFiles

log = structlog.get_logger()

EXPIRY = Gauge("tenon_tls_certificate_expiry_timestamp_seconds", "When the certificate in use expires")


class ServerTls:
    def __init__(self, options: AccessOptions) -> None:
        self._files = TlsFiles(
            PemFile("--tls-cert", options.tls_cert),
            PemFile("--tls-key", options.tls_key),
            PemFile("--tls-client-ca", options.tls_client_ca),
        )
        self._in_use = self._handed_over = self._files.read()
        self._expiry = self._files.check(*self._in_use)
        self._complaint = ""
        self._lock = threading.Lock()
        EXPIRY.set_function(self._current_expiry)

    def credentials(self) -> grpc.ServerCredentials:
        return grpc.dynamic_ssl_server_credentials(
            self._configuration(),
            self._if_changed,  # type: ignore[arg-type]  # The stubs leave out None, which means no change.
            require_client_authentication=True,
        )

    def _configuration(self) -> grpc.ServerCertificateConfiguration:
        chain, key, authorities = self._in_use
        return grpc.ssl_server_certificate_configuration([(key, chain)], authorities)

    def _if_changed(self) -> grpc.ServerCertificateConfiguration | None:
        with self._lock:
            self._reload()
            changed, self._handed_over = self._in_use != self._handed_over, self._in_use
            return self._configuration() if changed else None

    def _current_expiry(self) -> float:
        with self._lock:
            self._reload()  # Clients that stay connected would otherwise make a renewal look overdue.
            return self._expiry.timestamp()

    def _reload(self) -> None:
        try:
            if (content := self._files.read()) != self._in_use:
                self._expiry, self._in_use = self._files.check(*content), content
                log.info("reloaded the certificates", expires=self._expiry.isoformat())
            self._complaint = ""
        except InvalidInput as error:
            if str(error) != self._complaint:
                log.error("the certificates changed and are faulty; keeping the last good", error=str(error))
            self._complaint = str(error)
