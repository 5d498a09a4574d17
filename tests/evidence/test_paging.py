import pytest

from tests.evidence.support import Scene, fact, source

PAGED = {"complete": "!has(result.next)", "next": {"cursor": "result.next"}}


def listing(**keys):
    schema = {"type": "array", "items": {"type": "string"}}
    return Scene("!('a' in held())", {"held": fact(schema, source(value="result.ids", **keys))})


def paged(*pages, scene=None):
    scene = scene or listing(**PAGED)
    for number, page in enumerate(pages):
        cursor = {"cursor": number} if number else {}
        following = {"next": number + 1} if number + 1 < len(pages) else {}
        scene.record("read", {**page, **following}, **cursor)
    return scene


@pytest.mark.parametrize(
    ("more", "outcome"), [(False, "allow"), (True, "partial"), (None, "partial"), (0, "partial")]
)
def test_a_list_counts_only_when_complete_is_true(more, outcome):
    scene = listing(complete="!result.more").record("read", {"ids": [], "more": more})
    assert scene.outcome() == outcome


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        ({"ids": ["c"]}, "allow"),
        ({"ids": ["a"]}, "deny"),
        ({}, "omitted"),
        ({"ids": [None]}, "invalid"),
        ({"ids": "c"}, "invalid"),
    ],
)
def test_pages_are_joined(last, outcome):
    assert paged({"ids": ["b"]}, {"ids": []}, last).outcome() == outcome


def test_a_list_with_a_page_missing_is_not_whole():
    assert paged({"ids": []}, {}, {"ids": []}).outcome() == "omitted"
    scene = listing(**PAGED).record("read", {"ids": []}, cursor=2)
    assert scene.outcome() == "unread"
    assert scene.record("read", {"ids": [], "next": 1}).outcome() == "partial"
    assert scene.record("read", OSError(), cursor=1).outcome() == "failed"


@pytest.mark.parametrize("error", ["Error: bad cursor", {"error": "bad cursor"}])
def test_an_error_is_not_a_last_page(error):
    scene = listing(**PAGED).record("read", {"ids": [], "next": 1})
    assert scene.record("read", error, cursor=1).decide().verdict == "unknown"


def test_a_cursor_loop_is_partial():
    scene = listing(**PAGED).record("read", {"ids": [], "next": 1})
    assert scene.record("read", {"ids": [], "next": 1}, cursor=1).outcome() == "partial"


@pytest.mark.parametrize(("count", "outcome"), [(100, "allow"), (101, "partial")])
def test_at_most_a_hundred_pages_are_followed(count, outcome):
    assert paged(*[{"ids": []}] * count).outcome() == outcome


def test_pages_of_an_earlier_listing_do_not_complete_a_new_one():
    scene = paged({"ids": []}, {"ids": []})
    assert scene.record("read", {"ids": [], "next": 1}).outcome() == "partial"


def test_a_list_is_as_old_as_its_first_page():
    scene = listing(**PAGED).record("read", {"ids": [], "next": 1})
    scene.record("read", {"ids": []}, at=200, cursor=1)
    assert (scene.outcome(at=300), scene.outcome(at=301)) == ("allow", "stale")


def test_next_is_laid_over_the_first_calls_arguments():
    scene = listing(args={"kind": "'hold'"}, **PAGED)
    scene.record("read", {"ids": [], "next": 1}, kind="hold").record("read", {"ids": []}, cursor=1)
    assert scene.outcome() == "partial"
    assert scene.record("read", {"ids": []}, kind="hold", cursor=1).outcome() == "allow"


def test_a_later_page_is_no_search_result():
    scene = listing(match="subset", when="true", **PAGED).record("read", {"ids": []}, cursor=1)
    assert scene.outcome() == "unread"


@pytest.mark.parametrize(
    ("pages", "verdict"),
    [
        ([{}, {"ok": True}, {}], "allow"),
        ([{"ok": True}, {"ok": True}], "allow"),
        ([{"ok": True}, {"ok": False}], "unknown"),
        ([{"ok": True}, {"ok": "no"}], "unknown"),
        ([{}, {}], "unknown"),
    ],
)
def test_pages_that_lack_a_single_value_are_passed_over_and_the_rest_agree(pages, verdict):
    scene = Scene("ok()", {"ok": fact("boolean", source(value="result.ok", **PAGED))})
    assert paged(*pages, scene=scene).decide().verdict == verdict


def test_objects_on_several_pages_merge():
    scene = Scene("row().x < row().y", {"row": fact("object", source(value="result.row", **PAGED))})
    assert paged({"row": {"x": 1}}, {"row": {"y": 2}}, scene=scene).outcome() == "allow"
