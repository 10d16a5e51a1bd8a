"""The addresses that Tenon listens on."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address

from tenon.model.errors import InvalidInput

_HOST_AND_PORT = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", re.ASCII)
# sockaddr_un holds 108 bytes on Linux and 104 on macOS, the last of them a NUL.
_LONGEST_PATH = 103


@dataclass(frozen=True)
class TcpAddress:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        """No other name counts: what it resolves to can change without anyone here knowing."""
        if self.host == "localhost":
            return True
        try:
            address = ip_address(self.host)
        except ValueError:
            return False
        return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback


@dataclass(frozen=True)
class UnixAddress:
    path: str
    is_local = True

    def __str__(self) -> str:
        return f"unix:{self.path}"


def parse_address(text: str, flag: str) -> TcpAddress | UnixAddress:
    if not text.startswith("unix:"):
        return parse_tcp_address(text, flag, "HOST:PORT or unix:PATH")
    path = re.sub(r"^unix:(//(?=/))?", "", text)
    if not 0 < len(path.encode(errors="replace")) <= _LONGEST_PATH:
        raise InvalidInput(f"a socket's path must have 1 to {_LONGEST_PATH} bytes", field=flag)
    # gRPC reads the address as a URI, so these would make it name another file.
    if re.search(r"[%?#]|^//", path) or not path.isprintable():
        raise InvalidInput("a socket's path cannot hold %, ? or #, or begin with //", field=flag)
    return UnixAddress(path)


def parse_tcp_address(text: str, flag: str, forms: str = "HOST:PORT") -> TcpAddress:
    """An empty host stands for every address, of IPv6 as well where there is any."""
    match = _HOST_AND_PORT.fullmatch(text)
    if not match or int(match[3]) > 65535:
        raise InvalidInput(f"{text[:80]!r} is not {forms}; an IPv6 host goes in brackets", field=flag)
    host = match[1] or match[2].lower() or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    with suppress(ValueError):
        host = str(ip_address(host))
    return TcpAddress(host, int(match[3]))
