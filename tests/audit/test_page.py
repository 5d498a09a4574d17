"""The receipts page in a real Chromium."""

import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from sqlalchemy import make_url
from typer.testing import CliRunner

from episem_guard import Guard, Policy
from episem_guard.cli.main import app
from tests.audit.test_questions import Desk
from tests.audit.week import IBAN, TIMEOUT, payment, write
from tests.journal.entries import listed, receipts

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


def test_facts_that_were_not_fetched_after_a_denial_are_kept_apart(browser, sqlite_url):
    def lacking(number, reason, **fields):
        receipt = payment(number, limit=..., **fields)
        missing = [fact.model_copy(update={"reason": reason}) for fact in receipt.missing]
        return receipt.model_copy(update={"missing": missing})

    denied = [lacking(n, ["stale", "unread"][n > 3], approved=False) for n in range(6)]
    browser.open(write(sqlite_url, [*denied, lacking(7, "failed"), lacking(8, "stale")]))
    assert [row.split() for row in browser.texts("#missing tr:has(td)")] == [
        ["authorization_limit", "1", "failed,", "1", "stale", "2"],
        ["authorization_limit", "4", "stale,", "2", "unread", "6"],
    ]
    browser.one("[data-tally=skipped] a").click()
    assert browser.invoices() == [3, 2, 1, 0]


def test_what_was_pruned_is_not_denied(browser, sqlite_url):
    write(sqlite_url, [payment(0, approved=False), payment(1, limit=None), payment(2)])
    receipts(sqlite_url, "prune", "--before", "2031-01-01", "--yes")
    totals = browser.open(sqlite_url).one("#totals").text
    assert "Which rule refused is not known for 2 calls" in totals
    assert not re.search("No rule|No call|No person", totals)


def test_a_rule_leads_to_the_earlier_calls_that_broke_it(browser, sqlite_url):
    policy = """\
version: 2
name: invoices
commits:
  pay:
    rules:
      once: history.pay.all(p, p.args.invoice != args.invoice)
      twice: history.pay.filter(p, p.args.to == args.to).size() < 2
      few: size(history.pay) < 14
"""

    def pay(invoice: str, to: str) -> str:
        return "Paid."

    chat = Guard(Policy.parse(policy), [pay], journal=sqlite_url).conversation("t")
    for number in [*range(1, 15), 2]:
        last = chat.call("pay", {"invoice": f"INV-{number}", "to": f"{number % 9}"})
    assert last.status == "withheld"
    browser.open(sqlite_url).one("summary.line").click()
    calls = [re.search(r"INV-\d+", text)[0] for text in browser.texts(".earlier a")]
    assert calls == ["INV-2", "INV-2", "INV-11"]
    browser.one(".earlier a").click()
    assert 'pay(invoice="INV-2"' in browser.texts(":target")[0]
    [older, *_] = browser.open(sqlite_url, "--limit", 1).texts(".earlier")
    assert "INV-2" in receipts(sqlite_url, "show", older.split()[-1]).stdout


def test_a_total_says_how_many_of_its_receipts_are_older(browser, week_url):
    browser.open(week_url, "--limit", 10).one(".tiles .executed").click()
    assert len(browser.invoices()) == 4
    notice = browser.one("#older").text
    assert notice.startswith("Older matches not on this page: 27.")
    assert "29 older receipts" in notice
    assert "--limit 39" in notice
    browser.one("input").send_keys("INV-0003")
    assert browser.one("#older").text.startswith("The search and the filters do not reach")
    assert browser.open(week_url, "--limit", 39).texts("#older") == []


def test_approved_calls_can_be_picked_out(browser, week_url):
    Select(browser.open(week_url).one("[name=answer]")).select_by_visible_text("Approved")
    assert browser.invoices() == [35]
    browser.one("[data-tally=approvals] .reject a").click()
    assert browser.invoices() == [36]


@pytest.mark.parametrize("typed", ['the "big" one', "“big”", r"C:\bills", "O’Neil"])  # noqa: RUF001
def test_text_with_quotes_is_found(browser, sqlite_url, typed):
    quoted = payment(1)
    quoted.args["memo"] = 'the "big" one of O\'Neil, in C:\\bills'
    browser.open(write(sqlite_url, [payment(0), quoted])).one("input").send_keys(typed)
    assert browser.invoices() == [1]


def test_it_works_by_keyboard_on_a_phone(browser, week_url):
    driver = browser.open(week_url, width=360).driver

    def press(*keys):
        ActionChains(driver).send_keys(*keys).perform()
        return driver.switch_to.active_element

    assert press(Keys.TAB).value_of_css_property("outline-style") == "solid"
    press(Keys.ENTER, Keys.TAB, "INV-0064")
    assert browser.invoices() == [64]
    assert press(Keys.TAB * 7).tag_name == "summary"
    press(Keys.ENTER)
    assert "missing: omitted" in browser.texts(".body")[0]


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


def test_it_opens_with_the_questions_and_their_commands_work_as_pasted(browser, sqlite_url):
    desk = Desk(sqlite_url, clock=lambda: datetime.now(UTC) - timedelta(minutes=12))
    desk.refund(memo="<img src=x>"), desk.refund(5, "u_2")
    write(sqlite_url, [payment(0, outcome="in_doubt")])
    assert browser.open(sqlite_url, width=360).texts("h3")[0] == "2 open questions"
    assert browser.driver.execute_script(FLAWS) == []
    first, _ = browser.texts(".question")
    assert re.search(r"(?s)in order\?.*<img src=x>.*Waiting for 1[23] min.*caller u_1", first)
    for command in browser.texts(".question .command")[:2]:
        _, *arguments = shlex.split(command.replace("$REVIEWER", "finance"))
        assert CliRunner().invoke(app, arguments).exit_code == 0
    assert Desk(sqlite_url).refund(memo="<img src=x>").status == "ran"
    others = browser.open(sqlite_url, "--thread", "chat-u_1").one("#questions").text
    assert "1 of them is of another thread" in others
