import os

import pytest

from harness import Desk, Server, free_port
from stand_ins import Proxy, ScriptedModel

for name in list(os.environ):
    if name.startswith(("OTEL_", "LANGSMITH_", "LANGCHAIN_", "TRACELOOP_")) or name in (
        "WATCHBILL_URL",
        "WATCHBILL_TOKEN",
        "WATCHBILL_WRAPPED",
    ):
        del os.environ[name]
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", PYDANTIC_AI_NO_BANNER="1")


@pytest.fixture(scope="session")
def model():
    model = ScriptedModel()
    yield model
    model.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory, model):
    config = f'[models.scripted]\nprovider = "openai"\nmodel = "scripted"\nbase_url = "{model.url}/v1"\n'
    server = Server(tmp_path_factory.mktemp("server"), config)
    yield server
    server.stop()


@pytest.fixture
def own_server(tmp_path):
    """For a test that stops it, or needs fixed names."""
    server = Server(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def desk(server):
    desk = Desk(server)
    yield desk
    desk.close()


@pytest.fixture
def other_desk(server):
    """For a sub-agent that is an agent of its own. It keeps content."""
    desk = Desk(server)
    desk.capture()
    yield desk
    desk.close()


@pytest.fixture
def agent(desk):
    return desk.agent()


@pytest.fixture
def proxy(server):
    proxy = Proxy(server.url)
    yield proxy
    proxy.close()


@pytest.fixture
def endless_model():
    # The frameworks are slow to import, and most tests need none.
    from endless import EndlessModel

    model = EndlessModel()
    yield model
    model.close()


@pytest.fixture
def nowhere():
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture
def paid():
    """The refunds that were really made."""
    return []


@pytest.fixture
def refund_tool(paid):
    def refund(order: int, amount: float) -> str:
        """Pays money back."""
        paid.append(amount)
        return f"Paid {amount:g}."

    return refund
