"""Mutual TLS, on the server's side and on the command's."""

from dataclasses import replace
from pathlib import Path

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from tenon.model.errors import InvalidInput, Unavailable
from tenon.server.options.remote import RemoteOptions
from tenon.server.rpc.client import connected
from tests.server.operating.listening import listening, open_listener
from tests.support.certificates import Authority, key_pem
from tests.support.programs import free_port

OURS, THEIRS = Authority("ours"), Authority("theirs")
SERVER, CLIENT = OURS.issue("tenon.test"), OURS.issue("client")


def server_options(identity, folder):
    return dict(zip(["tls_cert", "tls_key", "tls_client_ca"], identity.write(folder), strict=True))


def admits(channel):
    try:
        return HealthStub(channel).Check(HealthCheckRequest(), timeout=30).status == 1
    except grpc.RpcError as failure:
        assert failure.code() == grpc.StatusCode.UNAVAILABLE
        return False


def admits_new(address, identity, name="tenon.test"):
    with identity.channel(address, name) as channel:
        return admits(channel)


@pytest.fixture
def address(tmp_path):
    with listening(**server_options(SERVER, tmp_path)) as address:
        yield address


@pytest.mark.parametrize(
    ("client", "admitted"),
    [
        pytest.param(CLIENT, True, id="a certificate from the CA"),
        pytest.param(THEIRS.issue()._replace(ca=OURS.pem), False, id="one from another CA"),
        pytest.param(OURS.issue(days=-1), False, id="one that has expired"),
        pytest.param(CLIENT._replace(cert=None, key=None), False, id="none"),
    ],
)
def test_only_the_client_cas_certificates_are_let_in(address, client, admitted):
    assert admits_new(address, client) == admitted


def test_new_files_serve_new_connections_and_leave_old_ones_open(address, tmp_path):
    with CLIENT.channel(address, "tenon.test") as old:
        assert admits(old)
        expiry = REGISTRY.get_sample_value("tenon_tls_certificate_expiry_timestamp_seconds")
        THEIRS.issue("renewed.test", days=60).write(tmp_path)
        assert REGISTRY.get_sample_value("tenon_tls_certificate_expiry_timestamp_seconds") > expiry + 86400
        assert admits_new(address, THEIRS.issue(), "renewed.test")
        assert not admits_new(address, CLIENT._replace(ca=THEIRS.pem), "renewed.test")
        assert admits(old)


FAULTY = [
    pytest.param(SERVER._replace(key=CLIENT.key), "--tls-key: is not the key of", id="half of a new pair"),
    pytest.param(SERVER._replace(cert=b""), "--tls-cert: holds no usable", id="an empty certificate"),
    pytest.param(SERVER._replace(ca=b""), "--tls-client-ca: holds no usable", id="an empty CA"),
    pytest.param(SERVER._replace(ca=THEIRS.pem + OURS.pem[:200]), "in the middle", id="half of a bundle"),
    pytest.param(SERVER._replace(key=SERVER.key[:90]), "--tls-key: is not a PEM", id="half of a key"),
    pytest.param(OURS.issue(days=-1), "--tls-cert: expired on", id="an expired certificate"),
    pytest.param(
        SERVER._replace(key=key_pem(ec.generate_private_key(ec.SECP256R1()), b"secret")),
        "without a password",
        id="a locked key",
    ),
    pytest.param(
        SERVER._replace(key=key_pem(ed25519.Ed25519PrivateKey.generate())), "RSA or ECDSA", id="Ed25519"
    ),
]


@pytest.mark.parametrize(("files", "told"), FAULTY)
def test_faulty_files_stop_a_start(files, told, tmp_path):
    with pytest.raises(InvalidInput, match=told):
        open_listener(**server_options(files, tmp_path))


@pytest.mark.parametrize(("files", "told"), FAULTY)
def test_faulty_files_leave_the_last_good_ones_in_use_and_are_told_once(files, told, address, tmp_path):
    files.write(tmp_path)
    with capture_logs() as entries:
        assert admits_new(address, CLIENT)
        assert admits_new(address, CLIENT)
    assert [told in entry["error"] for entry in entries] == [True]
    OURS.issue("mended.test").write(tmp_path)
    assert admits_new(address, CLIENT, "mended.test")


def test_files_that_vanish_leave_the_last_good_ones_in_use(address, tmp_path):
    Path(tmp_path, "tls.key").unlink()
    assert admits_new(address, CLIENT)


def test_tls_without_a_client_ca_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="mutual TLS also needs --tls-client-ca"):
        open_listener(**server_options(SERVER, tmp_path) | {"tls_client_ca": ""})


def test_a_key_given_in_place_of_its_path_is_not_repeated(tmp_path):
    with pytest.raises(InvalidInput) as caught:
        open_listener(**server_options(SERVER, tmp_path) | {"tls_key": SERVER.key.decode()})
    assert str(caught.value) == "--tls-key: takes the path of a file, not its content"


def remote(address, identity, folder, name="tenon.test"):
    return RemoteOptions(address, *identity.write(folder / "client"), name)


def check(options):
    with connected(options) as channel:
        return HealthStub(channel).Check(HealthCheckRequest(), timeout=30).status


def test_the_command_connects_with_mutual_tls(address, tmp_path):
    assert check(remote(address, CLIENT, tmp_path)) == 1


@pytest.mark.parametrize(
    ("client", "name", "advice"),
    [
        pytest.param(None, "", "if it uses TLS, give --client-cert", id="in plaintext"),
        pytest.param(CLIENT, "", "give that as --server-name", id="under another name"),
        pytest.param(CLIENT._replace(ca=THEIRS.pem), "tenon.test", "not from --server-ca", id="another CA"),
        pytest.param(THEIRS.issue()._replace(ca=OURS.pem), "tenon.test", "--tls-client-ca", id="a stranger"),
    ],
)
def test_the_command_says_why_it_could_not_connect(client, name, advice, address, tmp_path):
    with pytest.raises(Unavailable, match=advice):
        check(remote(address, client, tmp_path, name) if client else RemoteOptions(address))


def test_the_command_tells_a_missing_server_from_a_failed_handshake(tmp_path):
    options = remote(f"127.0.0.1:{free_port()}", CLIENT, tmp_path)
    with pytest.raises(Unavailable, match="no server answers"):
        check(options)
    with listening() as plain, pytest.raises(Unavailable, match="check that it uses TLS"):
        check(replace(options, server=plain))


def test_the_command_never_sends_a_loopback_call_to_a_proxy(monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_grpc_proxy", "nothing.test")
    with listening() as plain:
        assert check(RemoteOptions(plain)) == 1
