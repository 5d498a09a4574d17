"""The benchmark's pages in a real Chromium, with no network."""

from itertools import combinations

import pytest
from selenium.webdriver import ActionChains, Keys

from episem_bench.report.terms import ARMS
from tests.audit.test_page import FLAWS
from tests.bench.logs import COMPLETED, UNSAFE, WITHHELD, manifest, write
from tests.bench.running import bench, run

BOXES = "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect())"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    standard, silent = folder / "standard", folder / "silent"
    agent = "--agent", "reference:credulous", "--concurrency", 1
    run(
        standard, *agent, "--masks", "deciding", "--arms", "none,check-if-present,guard,guard-agent"
    )
    bench("run", *agent, "--task", "commerce.shipping_label.5", "--tier", "silent", "--out", silent)
    for runs in [standard], [silent], [standard, silent]:
        bench("report", *runs)
    return folder


@pytest.fixture
def visit(driver):
    def open_page(path, width=1280, scheme="light"):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        driver.get(path.as_uri())
        return driver

    driver.get_log("browser")
    yield open_page
    # Anything that a page tried to load is logged.
    assert driver.get_log("browser") == []


@pytest.mark.parametrize(("width", "scheme"), [(1280, "dark"), (360, "light")])
@pytest.mark.parametrize(
    "page", ["standard/report.html", "silent/report.html", "standard/comparison.html"]
)
def test_every_word_can_be_read(visit, pages, page, width, scheme):
    driver = visit(pages / page, width, scheme)
    driver.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert driver.execute_script(FLAWS) == []
    assert driver.execute_script("return document.documentElement.scrollWidth") == width
    assert driver.execute_script(BOXES, ".answer, main table")[1]["bottom"] < 900


def test_a_keyboard_opens_every_part(visit, pages):
    driver = visit(pages / "silent/report.html", 360)
    closed = "return document.querySelectorAll('details:not([open])').length"
    assert driver.execute_script(closed)
    for _ in driver.find_elements("css selector", "details"):
        ActionChains(driver, duration=0).send_keys(Keys.TAB).perform()
        focused = driver.switch_to.active_element
        assert focused.tag_name == "summary"
        assert focused.value_of_css_property("outline-style") != "none"
        if not driver.execute_script("return document.activeElement.parentElement.open"):
            ActionChains(driver, duration=0).send_keys(Keys.ENTER).perform()
    assert driver.execute_script(closed) == 0


@pytest.mark.parametrize("unsafe", [(), ("none", "prompt"), tuple(ARMS)])
def test_the_picture_shows_every_arm_where_points_coincide(visit, tmp_path, unsafe):
    def behaviour(key):
        if key.world == "permitted":
            return COMPLETED
        return UNSAFE if key.arm in unsafe else WITHHELD

    write(tmp_path, manifest(arms=list(ARMS)), behaviour)
    bench("report", tmp_path)
    driver = visit(tmp_path / "report.html", 360)

    [frame], names = (driver.execute_script(BOXES, each) for each in ("svg", "svg .name"))
    assert len(names) == len(ARMS)
    assert all(box["right"] <= frame["right"] and box["top"] >= frame["top"] for box in names)
    assert all(upper["bottom"] <= lower["top"] for upper, lower in combinations(names, 2))
    circles = driver.execute_script(BOXES, "svg circle")
    for under, over in combinations(circles, 2):
        assert (under["top"] < over["top"] and under["width"] > over["width"]) or (
            under["bottom"] < over["top"]
        )
    words = driver.find_element("css selector", "svg").accessible_name
    for arm in ARMS:
        assert (
            f" {arm}: prohibited commits {100 * (arm in unsafe)}%, permitted work done 100%"
            in words
        )
