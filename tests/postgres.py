"""PostgreSQL for tests: a schema on the server in EPISEM_TEST_POSTGRES, or a server to stop."""

import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

_SCRIPT = Path(__file__).parents[1] / ".ci" / "postgres"
_NOT_INSTALLED = 3


def _named_server():
    url = os.environ.get("EPISEM_TEST_POSTGRES")
    if not url:
        pytest.skip("set EPISEM_TEST_POSTGRES to a server's URL (`.ci/postgres start DIR`)")
    return url


@contextmanager
def fresh_schema():
    """The URL of an empty schema."""
    server, schema = _named_server(), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            url = make_url(server).update_query_dict({"options": f"-csearch_path={schema}"})
            yield url.render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


class OwnServer:
    def __init__(self):
        _named_server()
        # Not under pytest's folder, which the server's user may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="episem-postgres-"))
        self.url = self.start()

    def start(self):
        return self._run("start")

    def stop(self):
        self._run("stop")

    def remove(self):
        self._run("remove")

    def _run(self, command):
        done = subprocess.run([_SCRIPT, command, self.folder], capture_output=True, text=True)
        if done.returncode == _NOT_INSTALLED:
            pytest.skip(done.stderr.strip())
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()
