import os
import shutil
import tempfile
from pathlib import Path

import pytest

from episem_guard.journal.private import default_folder
from tests.postgres import OwnServer, fresh_schema

# Set on import, since modules and wider fixtures make guards too.
os.environ["EPISEM_JOURNAL"] = "memory://"
_REAL_STATE = Path(os.environ.setdefault("EPISEM_TEST_REAL_STATE", str(default_folder())))
_STATE = tempfile.TemporaryDirectory(prefix="episem-state-")
os.environ["XDG_STATE_HOME"] = _STATE.name


@pytest.fixture(scope="session", autouse=True)
def _nothing_is_left_in_the_real_state_folder():
    """A subprocess that is given an environment of its own would find that folder."""
    before = set(_REAL_STATE.glob("*.db"))
    yield
    assert set(_REAL_STATE.glob("*.db")) <= before


@pytest.fixture
def state_folder(tmp_path, monkeypatch):
    """Nobody names a journal, so guards use their default files, in this folder."""
    monkeypatch.delenv("EPISEM_JOURNAL")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return default_folder()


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


@pytest.fixture(scope="session")
def driver():
    """A Chromium that can reach no host by name."""
    from selenium import webdriver

    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("pages are tested with chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    no_hosts = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    offline = "--disable-background-networking", no_hosts
    for flag in ("--headless", "--no-sandbox", "--hide-scrollbars", *offline):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver
