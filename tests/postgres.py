"""PostgreSQL for tests: a schema on the server in EPISEM_TEST_POSTGRES, or a server to stop."""

import os
import shutil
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


@contextmanager
def fresh_database(encoding="UTF8"):
    server, name = _named_server(), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(
            f"CREATE DATABASE {name} TEMPLATE template0 LOCALE 'C' ENCODING '{encoding}'"
        )
        try:
            yield make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def pooler(url, mode):
    """The URL of a PgBouncer, on a socket of its own, in front of a database."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed: apt-get install pgbouncer")
    server = make_url(url)
    target = server.translate_connect_args(database="dbname", username="user")
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\npooled = {' '.join(f'{key}={value}' for key, value in target.items())}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 5432\nauth_type = any\n"
            f"pool_mode = {mode}\nlog_connections = 0\nlog_disconnections = 0\n"
        )
        # It refuses to run as root.
        user = "postgres" if os.getuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, settings], user=user, stderr=subprocess.PIPE) as process:
            try:
                assert any(b"process up" in line for line in process.stderr)
                yield f"postgresql://{server.username}@/pooled?host={folder}"
            finally:
                process.kill()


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
