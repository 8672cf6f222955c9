import os

import pytest

from clients import Vercel
from jobs import Job, ProxyServer
from scripted import Provider

for name in list(os.environ):
    if name.startswith(("OPENAI_", "ANTHROPIC_", "OTEL_")):
        del os.environ[name]


@pytest.fixture(scope="session")
def provider():
    provider = Provider()
    yield provider
    provider.shutdown()
    assert not provider.strays


@pytest.fixture(scope="session")
def server(tmp_path_factory, provider):
    server = ProxyServer(tmp_path_factory.mktemp("server"), provider)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def vercel(tmp_path_factory):
    with Vercel.start(tmp_path_factory.mktemp("vercel")) as node:
        yield
        node.kill()


@pytest.fixture
def new_job(server, provider, tmp_path_factory, request):
    def new_job(client):
        if isinstance(client, Vercel):
            request.getfixturevalue("vercel")
        return Job(client, server, provider, tmp_path_factory.mktemp("job"))

    return new_job


@pytest.fixture
def job(new_job, client):
    return new_job(client)
