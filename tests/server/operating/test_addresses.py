"""Which addresses are allowed. Only loopback ones are ever opened."""

import socket
import stat
from pathlib import Path

import pytest

from tenon.model.errors import InvalidInput
from tenon.server.options.access import AccessOptions
from tenon.server.rpc.binding import permitted_address
from tests.server.operating.listening import listening, open_listener
from tests.support.server import Connection

TLS = {"tls_cert": "a", "tls_key": "b", "tls_client_ca": "c"}


@pytest.mark.parametrize(
    ("listen", "meaning"),
    [
        pytest.param("127.0.0.1:50051", "127.0.0.1:50051", id="the default"),
        pytest.param("127.8.9.1:1", "127.8.9.1:1", id="the rest of 127/8"),
        pytest.param("[0:0::1]:1", "[::1]:1", id="IPv6 loopback"),
        pytest.param("LocalHost:1", "localhost:1", id="localhost in any case"),
        pytest.param("unix:run/tenon.sock", "unix:run/tenon.sock", id="a relative socket"),
        pytest.param("unix:///run/tenon.sock", "unix:/run/tenon.sock", id="a socket as a URI"),
    ],
)
def test_plaintext_is_allowed_on_this_machine(listen, meaning):
    assert str(permitted_address(AccessOptions(listen=listen))) == meaning


@pytest.mark.parametrize(
    "listen",
    [
        pytest.param("0.0.0.0:1", id="every IPv4 address"),
        pytest.param("[::]:1", id="every IPv6 address"),
        pytest.param(":1", id="no host"),
        pytest.param("0:1", id="a short form of every address"),
        pytest.param("192.0.2.1:1", id="one address"),
        pytest.param("[::ffff:192.0.2.1]:1", id="a mapped address"),
        pytest.param("localhost.example:1", id="a name that begins like localhost"),
        pytest.param("127.0.0.1.example:1", id="a name that begins like loopback"),
    ],
)
def test_any_other_address_needs_mutual_tls_or_insecure(listen):
    with pytest.raises(InvalidInput, match=r"--listen: .* is not loopback.*--tls-client-ca.*--insecure"):
        permitted_address(AccessOptions(listen=listen))
    with_tls = permitted_address(AccessOptions(listen=listen, **TLS))
    assert with_tls == permitted_address(AccessOptions(listen=listen, insecure=True))


@pytest.mark.parametrize(
    ("options", "told"),
    [
        pytest.param({"listen": "50051"}, "is not HOST:PORT or unix:PATH", id="a bare port"),
        pytest.param({"listen": "localhost"}, "is not HOST:PORT", id="no port"),
        pytest.param({"listen": "localhost:65536"}, "is not HOST:PORT", id="too high a port"),
        pytest.param({"listen": "::1:50051"}, "goes in brackets", id="IPv6 without brackets"),
        pytest.param({"listen": "unix-abstract:x"}, "is not HOST:PORT", id="a socket with no permissions"),
        pytest.param({"listen": "vsock:2:1"}, "is not HOST:PORT", id="another of gRPC's schemes"),
        pytest.param({"listen": "unix:"}, "1 to 103 bytes", id="no path"),
        pytest.param({"listen": "unix:/" + "a" * 200}, "1 to 103 bytes", id="too long a path"),
        pytest.param({"listen": "unix:/a%2fb"}, "cannot hold", id="a path that gRPC would decode"),
        pytest.param({"insecure": True, **TLS}, "--insecure: contradicts", id="both ways at once"),
    ],
)
def test_a_malformed_address_is_refused(options, told):
    with pytest.raises(InvalidInput, match=told):
        permitted_address(AccessOptions(**options))


def answers(address):
    connection = Connection(address)
    with connection.channel:
        return connection.is_serving()


def require_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")


@pytest.mark.parametrize(
    ("host", "reached_at"),
    [
        pytest.param("localhost", "127.0.0.1", id="localhost over IPv4"),
        pytest.param("localhost", "[::1]", id="localhost over IPv6"),
        pytest.param("[::1]", "[::1]", id="IPv6 loopback"),
    ],
)
def test_loopback_is_served(host, reached_at):
    if ":" in reached_at:
        require_ipv6()
    with listening(listen=f"{host}:0") as address:
        assert answers(address.replace(host, reached_at))


def test_a_port_is_never_shared():
    with listening(listen="127.0.0.1:0") as address, pytest.raises(InvalidInput, match="is it in use"):
        open_listener(listen=address)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A relative one, since the folder's own may be too long for a socket."""
    monkeypatch.chdir(tmp_path)
    return Path("tenon.sock")


def test_a_socket_is_its_owners_alone_and_is_not_taken_from_a_live_server(path):
    with listening(listen=f"unix:{path}") as address:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        with pytest.raises(InvalidInput, match="is in use"):
            open_listener(listen=address)
        assert answers(address)


def test_the_socket_of_a_killed_server_is_replaced(path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    with listening(listen=f"unix:{path}") as address:
        assert answers(address)


def test_a_file_that_is_no_socket_is_left_alone(path):
    path.write_text("precious")
    with pytest.raises(InvalidInput, match="is not a socket"):
        open_listener(listen=f"unix:{path}")
    assert path.read_text() == "precious"


def test_a_socket_in_a_missing_folder_is_refused(path):
    with pytest.raises(InvalidInput, match="there is no folder missing"):
        open_listener(listen=f"unix:missing/{path}")
