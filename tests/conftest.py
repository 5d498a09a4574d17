import os

import pytest

from tests.postgres import OwnServer, fresh_schema

# Set on import, since modules and wider fixtures make guards too.
os.environ["EPISEM_JOURNAL"] = "memory://"


@pytest.fixture
def postgres_url():
    with fresh_schema() as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'receipts.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def durable_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def journal_url(request):
    return None if request.param == "memory" else request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def own_server():
    """A PostgreSQL server that the test may stop and start."""
    server = OwnServer()
    yield server
    server.remove()
