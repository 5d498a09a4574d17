import shutil

import pytest

from tests.audit.week import week, write
from tests.journal.conftest import day, opened, sqlite_day  # noqa: F401


@pytest.fixture(scope="session")
def week_url(tmp_path_factory):
    """Shared, so no test may write to it."""
    return write(f"sqlite:///{tmp_path_factory.mktemp('week') / 'receipts.db'}", week())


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
