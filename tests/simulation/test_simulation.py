"""Short, seeded forms of `python -m tests.simulation`, and of its list of breaks."""

from collections import Counter

import pytest

from tests.simulation.breaks import BREAKS, find
from tests.simulation.run import JOURNALS, Run
from tests.simulation.search import try_seed
from tests.simulation.workers import HOSTS


@pytest.mark.parametrize("journal", JOURNALS)
@pytest.mark.parametrize("host", HOSTS)
def test_the_guard_does_what_the_model_says(host, journal):
    tally = Counter()
    for seed in range(4):
        failure = try_seed(host, journal, seed, tally)
        assert failure is None, str(failure.shortened())
    assert tally["owed"] and tally["withheld"] and tally["faults"]


@pytest.mark.parametrize("name", BREAKS)
def test_a_deliberate_break_is_found(name):
    """The seeds after its own leave room for a race, or a change to the steps."""
    each = BREAKS[name]
    assert find(each, range(each.seed, each.seed + 200))


def test_a_callers_own_edit_stays_refused_once_its_question_is_pruned():
    with Run("langchain", "sqlite") as run:
        run.deploy("caller")
        run.call("t", "c", "pay", {"account": "f", "amount": 65})
        run.answer("c", 5, by="acme")
        run.prune()
        run.answer("c", "approve")
        assert run.notes[-1] == "paused"
        run.answer("c", "approve")
        assert run.model.world["balance f"] == 135


@pytest.mark.parametrize("host", ["guard", "langchain"])
@pytest.mark.parametrize("had_a_caller", [False, True])
@pytest.mark.parametrize("answer", [75, "reject"])
@pytest.mark.parametrize("again", ["c", "d"])
def test_a_pruned_answer_is_asked_for_again_whoever_calls(host, had_a_caller, answer, again):
    with Run(host, "sqlite") as run:
        if had_a_caller:
            run.deploy("caller")
        run.call("t", "c", "pay", {"account": "f", "amount": 65})
        run.look()
        run.review("c", answer)
        run.deploy("caller")
        run.deploy("confirm")
        run.prune()
        if again == "c":
            run.retry("c")
        else:
            run.call("t", again, "pay", {"account": "f", "amount": 65})
        assert run.notes[-1] == "paused"
        run.answer(again, "approve")
        assert run.notes[-1] == "ran"


def test_a_callers_own_edit_stays_refused_once_the_policy_has_no_caller():
    with Run("langchain", "sqlite") as run:
        run.deploy("caller")
        run.call("t", "c", "pay", {"account": "g", "amount": 65})
        run.answer("c", 500, by="acme")
        run.deploy("caller")
        run.retry("c")
        assert run.notes[-1] == "paused"
        run.answer("c", "approve")
        assert run.model.world["balance g"] == 135


@pytest.mark.parametrize("answer", ["approve", 75])
def test_a_callers_own_answer_stays_refused_after_a_rollback(answer):
    with Run("langchain", "sqlite") as run:
        run.call("t", "c", "pay", {"account": "g", "amount": 65})
        run.deploy("caller")
        run.answer("c", answer, by="acme")
        run.deploy("caller")
        run.retry("c")
        assert run.notes[-1] == "paused"
        run.answer("c", "approve")
        assert run.model.world["balance g"] == 135


def test_the_user_is_asked_about_a_call_that_paused_before_the_policy_listened():
    with Run("langchain", "sqlite") as run:
        run.deploy("words")
        run.speak("t", "Hmm.")
        run.call("t", "c", "pay", {"account": "d", "amount": 65})
        run.deploy("user confirms")
        run.answer("c", "approve")
        assert run.model.threads["t"].asked


def test_a_refusal_counts_at_once_in_a_fork_of_the_thread():
    with Run("langchain", "sqlite") as run:
        run.call("t", "c1", "pay", {"account": "c", "amount": 65})
        run.clock(2)
        run.answer("c1", "approve")
        run.call("t", "c2", "pay", {"account": "c", "amount": 10})
        run.retry("c1")
        run.answer("c1", "reject")
        assert run.notes[-1] == "withheld"


def test_another_workers_later_read_stands_though_the_clock_jumps_ahead():
    with Run("langchain", "sqlite") as run:
        run.call("t", "c1", "read_note", {}, worker=2)
        run.change("note")
        run.call("t", "c2", "read_note", {})
        run.clock(1)
        run.call("t", "c3", "write_note", {}, worker=2)
        assert run.notes[-1] == "ran"


@pytest.mark.parametrize("fault", ["reply lost 1", "dies after 1"])
def test_a_question_whose_write_gets_no_reply_is_still_shown(fault):
    with Run("guard", "sqlite") as run:
        run.deploy("user confirms")
        run.call("t", "c1", "pay", {"account": "e", "amount": 10})
        run.ask("t", fault=fault)
        run.speak("t", "Yes")
        run.call("t", "c2", "pay", {"account": "e", "amount": 10})
        assert run.notes[-1] == "ran"


def test_a_yes_does_not_carry_over_to_a_renamed_commit():
    with Run("langchain", "sqlite") as run:
        run.deploy("user confirms")
        run.call("t", "c1", "pay", {"account": "f", "amount": 15})
        run.deploy("pay renamed")
        run.speak("t", "Yes")
        assert run.notes[-1] == "withheld"


def test_a_renamed_commit_still_counts_when_the_journal_is_lost():
    with Run("langchain", "memory") as run:
        run.call("t", "c1", "pay", {"account": "c", "amount": 60})
        run.deploy("pay renamed")
        run.lose_journal()
        run.call("t", "c2", "pay", {"account": "c", "amount": 60})
        assert run.notes[-1] == "withheld"
