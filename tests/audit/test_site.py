"""The manual's site in a real Chromium, at the width of a phone and by keyboard."""

import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.project.pages import DOCS, ROOT

RESULTS = """return [...document.querySelectorAll("*")].filter(e => e.shadowRoot)
    .flatMap(e => [...e.shadowRoot.querySelectorAll("a")].map(a => a.pathname))"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("zensical")
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(DOCS, folder / "docs")
    for file in (ROOT / "mkdocs.yml", *ROOT.glob("*.md")):
        shutil.copy(file, folder)
    (folder / "src").symlink_to(ROOT / "src")
    subprocess.run([sys.executable, "-m", "zensical", "build"], cwd=folder, check=True)
    files = partial(SimpleHTTPRequestHandler, directory=folder / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Phone:
    def __init__(self, driver, site):
        self.driver, self._site = driver, site
        screen = {"width": 360, "height": 760, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def open(self, path):
        self.driver.get(self._site + path)
        return self

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        return self.driver.switch_to.active_element

    def tab_to(self, name):
        assert any(self.press(Keys.TAB).accessible_name.strip() == name for _ in range(25)), name

    def until(self, script):
        return WebDriverWait(self.driver, 30, 0.05).until(lambda d: d.execute_script(script))


@pytest.fixture
def phone(driver, site):
    yield Phone(driver, site)
    # Anything that could not be loaded, and any error of a script, is severe.
    assert [entry for entry in driver.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_the_state_diagram_is_drawn(phone):
    picture = phone.open("/architecture/").driver.find_element(
        "css selector", "[src$='states.svg']"
    )
    assert picture.get_property("naturalWidth") > 0
    assert 300 < picture.size["width"] <= 360


@pytest.mark.parametrize(
    ("words", "page"), [("blocked", "/withheld/"), ("limit spending", "/recipes/budget/")]
)
def test_a_newcomers_words_find_their_page(phone, words, page):
    phone.open("/").tab_to("Search")
    phone.press(Keys.ENTER)
    phone.until("return document.activeElement.shadowRoot?.activeElement?.tagName == 'INPUT'")
    phone.press(words)
    assert phone.until(f"{RESULTS}[0] == '{page}'")


def test_the_menu_leads_to_another_section(phone):
    phone.open("/tutorial/").tab_to("Navigation")
    phone.press(Keys.SPACE)
    assert phone.press(Keys.ESCAPE).accessible_name == "Navigation"
    assert phone.press(Keys.TAB * 3).accessible_name == "On this page"
    phone.open("/tutorial/").tab_to("Navigation")
    phone.press(Keys.ENTER)
    phone.tab_to("Reference")
    phone.press(Keys.ENTER)
    phone.until("return document.querySelector('nav [href$=\"/policy/\"]:not(.md-tabs__link)')"
                ".checkVisibility({visibilityProperty: true})")  # fmt: skip
    phone.tab_to("Receipts")
    phone.press(Keys.ENTER)
    assert phone.until("return location.pathname == '/receipts/'")
