import socket

import pytest

from toolcrib.model import failures


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    """The mock clock can't be used here: it would jump past deadlines while a socket is busy."""
    monkeypatch.setattr(failures, "FIRST_DELAY", 0.0001)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fails a test that resolves another host, or that asks a cloud for default credentials."""
    strays = []

    def forbid(*args, **kwargs):
        strays.append(args)
        raise OSError("Forbidden in tests")

    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **kwargs):
        local = host in ("127.0.0.1", b"127.0.0.1")
        return resolve(host, *args, **kwargs) if local else forbid(host)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    monkeypatch.setattr("google.auth.default", forbid)
    monkeypatch.setattr("botocore.credentials.CredentialResolver.load_credentials", forbid)
    yield
    assert not strays
