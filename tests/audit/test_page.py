"""The receipts page in a real Chromium."""

import re
import shlex
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select
from sqlalchemy import make_url
from typer.testing import CliRunner

from episem_guard.cli.main import app
from tests.audit.week import IBAN, TIMEOUT, payment, write
from tests.journal.entries import listed, receipts

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER), reason="the page is tested with chromium and chromedriver"
)

# Every word that is drawn, with whether it is split over lines, cut off, or hard to read.
FLAWS = r"""
const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
function luminance(colours) {
  for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(
    (v) => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
const flaws = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (walker.nextNode()) {
  const node = walker.currentNode, owner = node.parentElement, grounds = [];
  if (!node.data.trim() || !owner.checkVisibility()) continue;
  let edge = document.documentElement.clientWidth;
  for (let each = owner; each; each = each.parentElement) {
    const style = getComputedStyle(each);
    grounds.unshift(style.backgroundColor);
    if (style.overflowX != "visible") edge = Math.min(edge, each.getBoundingClientRect().right);
  }
  const [ink, ground] = [[getComputedStyle(owner).color], grounds].map(luminance);
  if (Math.max(ink / ground, ground / ink) < 4.5) flaws.push(`faint: ${node.data.trim()}`);
  for (const word of node.data.matchAll(/[\w.]+/g)) {
    const range = new Range();
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    const boxes = range.getClientRects();
    if (boxes.length > 1 && word[0].length < 30) flaws.push(`broken: ${word[0]}`);
    if (range.getBoundingClientRect().right > edge + 1) flaws.push(`cut off: ${word[0]}`);
  }
}
return [...new Set(flaws)];
"""


class Browser:
    def __init__(self, driver, folder):
        self.driver, self._file = driver, folder / "receipts.html"

    def open(self, url, *options, width=1280, scheme="light"):
        receipts(url, "report", "-o", self._file, *options)
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.driver.get(self._file.as_uri())
        return self

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """Of the elements that are drawn."""
        script = "return [...document.querySelectorAll(arguments[0])]"
        script += ".filter(e => e.checkVisibility()).map(e => e.innerText)"
        return self.driver.execute_script(script, selector)

    def invoices(self):
        return [int(re.search(r"INV-(\d+)", row)[1]) for row in self.texts(".receipt .what")]


@pytest.fixture(scope="module")
def driver():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    for flag in ("--headless", "--no-sandbox", "--hide-scrollbars", *offline):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture
def browser(driver, tmp_path):
    yield Browser(driver, tmp_path)
    # Anything that the page tried to load, and any error of its script, is logged.
    assert driver.get_log("browser") == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 360])
def test_every_word_can_be_read(browser, week_url, width, scheme):
    driver = browser.open(week_url, "--limit", 10, width=width, scheme=scheme).driver
    driver.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert driver.execute_script(FLAWS) == []
    assert driver.execute_script("return document.documentElement.scrollWidth") == width
    assert any("amount=1250000.75" in row for row in browser.texts(".what"))
    red = int(re.search(r"\d+", browser.one("body").value_of_css_property("background-color"))[0])
    assert (red < 128) == (scheme == "dark")


@pytest.mark.parametrize("options", [["--limit", 3], ["--since", "2030-01-10"]])
def test_it_opens_with_every_unsettled_commit(browser, week_url, options):
    browser.open(week_url, *options)
    assert browser.texts("h2, h3")[:2] == ["Needs attention", "2 commits in doubt"]
    first, second = browser.texts(".doubt")
    assert "INV-0000" in first
    assert "TimeoutError: the bank did not answer about <sensitive>" in first
    assert "No error is on record" in second
    assert 0 not in browser.invoices()
    assert IBAN not in browser.driver.page_source


def test_a_page_of_one_thread_counts_the_doubts_of_others_but_does_not_show_them(browser, week_url):
    attention = browser.open(week_url, "--thread", "chat-1").one("#attention").text
    assert "1 of them is of another thread" in attention
    assert "INV-0000" not in attention


def test_totals_cover_more_than_the_listed_receipts(browser, week_url):
    browser.open(week_url, "--limit", 3)
    assert browser.texts(".tiles b") == ["31", "6", "0", "2"]
    assert len(browser.invoices()) == 3


@pytest.mark.parametrize(("choice", "outcome"), [(0, "executed"), (1, "failed")])
def test_a_settle_command_works_as_pasted(browser, durable_url, monkeypatch, choice, outcome):
    password = make_url(durable_url).password
    if password:
        monkeypatch.setenv(*[("PGPASSWORD", password), ("EPISEM_JOURNAL", durable_url)][choice])
    write(durable_url, [payment(0, outcome="in_doubt", error=TIMEOUT)])
    assert "Settling is final." in browser.open(durable_url).one("#in-doubt").text
    assert f":{password}@" not in browser.driver.page_source
    program, *arguments = shlex.split(browser.texts(".command")[choice])
    assert (program, CliRunner().invoke(app, arguments).exit_code) == ("episem-guard", 0)
    assert listed(durable_url)[0]["outcome"] == outcome
    assert browser.open(durable_url).texts("h2")[0] == "Nothing needs attention"


def test_a_row_says_what_was_broken_and_who_answered(browser, week_url):
    rows = dict(zip(browser.open(week_url).invoices(), browser.texts("summary.line"), strict=True))
    assert "breaks approved" in rows[50]
    assert "cannot decide within_authorization_limit" in rows[64]
    assert "would have been stopped" in rows[37]
    assert "rejected by a person" in rows[36]
    browser.one(".receipt:nth-of-type(4) summary").click()
    assert "approved by treasury-desk, 2030-01-13 05:00:00 UTC" in browser.texts(".body")[0]


def test_facts_that_were_never_fetched_are_kept_apart(browser, week_url):
    omitted, unread = browser.open(week_url).texts("#missing .group")
    assert (omitted.split()[0], "unread" in omitted) == ("Omitted", False)
    assert (unread.startswith("Never fetched"), "omitted" in unread) == (True, False)


def test_search_and_filters(browser, week_url):
    browser.open(week_url)
    Select(browser.one("[name=verdict]")).select_by_visible_text("Deny")
    assert browser.invoices() == [37, 63, 62, 51, 50]
    Select(browser.one("[name=outcome]")).select_by_visible_text("Withheld")
    browser.one("input").send_keys("BREAKS inv-005")
    assert (browser.invoices(), browser.one("output").text) == ([51, 50], "2 of 39 shown")
    browser.one("input").send_keys("9")
    assert browser.one("#none").text == "No receipt matches."
    browser.one("[type=reset]").click()
    assert len(browser.invoices()) == 39


def test_a_total_leads_to_its_receipts_and_a_link_undoes_the_filter(browser, week_url):
    browser.open(week_url).one("#shadow a").click()
    assert browser.invoices() == [37]
    browser.one(".doubt a").click()
    assert "INV-0000" in browser.texts(".body")[0]


def test_users_text_is_never_run(browser, sqlite_url):
    text = "</script></option><img src=x onerror=alert(1)><script>document.title='x'</script>"
    write(sqlite_url, [payment(0, thread_id=text, outcome="in_doubt"), payment(1, tool=text)])
    assert text in browser.open(sqlite_url).one(".doubt").text
    assert (
        browser.driver.execute_script("return document.querySelectorAll('img, script').length") == 1
    )
