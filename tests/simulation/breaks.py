"""Deliberate breaks of the guard. `python -m tests.simulation.breaks` shows that each is found."""

import inspect
import textwrap
from collections import Counter
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from types import CodeType
from typing import Annotated, NamedTuple

import typer

from tests.simulation.search import try_seed


class Break(NamedTuple):
    edits: list[tuple[str, str, str]]
    """Each is a function, a piece of its source, and what takes that piece's place."""
    topic: str
    seed: int = 0
    """One at which it is found, so that the test need not search."""
    host: str = "guard"
    journal: str = "sqlite"


BREAKS = {
    "rejection-needs-its-question": Break(
        [
            (
                "guard.exchanges:take_answers",
                'if r.decision == "r',
                'if question and r.decision == "r',
            )
        ],
        "review",
        seed=50,
    ),
    "new-id-escapes-a-lost-answer": Break(
        [("guard.asking:review", "or bool(doubts)", "")],
        "review",
        seed=97,
    ),
    "pruning-changes-the-first-claim": Break(
        [
            ("guard.chat:_keep_words", "firsts.items()", "()"),
            ("evidence.memory:heard", 'or source.value.tree.kind != "constant"', ""),
        ],
        "claim",
        seed=2,
    ),
    "read-misses-another-workers-commit": Break(
        [("guard.locks:catch_up", "yield from thread.catch_up(_watched(attempt))", "pass")],
        "login",
    ),
    "new-default-makes-a-new-call": Break(
        [
            (
                "guard.locks:_run_keys",
                "attempt.host.run_keys",
                "[key_of(key, attempt.args) for key in attempt.host.run_keys]",
            )
        ],
        "budget",
        seed=2,
    ),
    "error-reply-means-no-effect": Break(
        [("hosts.langchain.transcript:begun_calls", "if is_on_record and", "if")],
        "budget",
        seed=7,
        host="langchain",
        journal="memory",
    ),
    "renamed-tool-gets-a-new-budget": Break(
        [("journal.edits:_may_have_become", "return not any(", "return False and any(")],
        "budget",
        seed=7,
    ),
    "renamed-fact-revives-a-message": Break(
        [("evidence.memory:_changes", 'body.get("policy") != policy', "False")],
        "consent",
        seed=4,
    ),
    "commit-reply-stays-on-its-worker": Break(
        [("guard.threads:LiveThread._take_reply", "if reply is not None", "if False")],
        "draft",
    ),
    "login-is-shown-unrecorded": Break(
        [("guard.read:hand_over", "if options.enforce", "if False")],
        "login",
        seed=17,
    ),
    "second-answer-wins": Break(
        [("guard.questions:record_answer", "kind, key, body)", "kind, key, body, replace=True)")],
        "review",
    ),
    "yes-answers-a-newer-question": Break(
        [("guard.chat:_standing", '.get("yes_to") == put["id"]', '.get("yes_to")')],
        "yes",
        seed=43,
    ),
    "yes-serves-twice": Break(
        [("guard.chat:agreed", "and name not in spent", "")],
        "yes",
        host="langchain",
    ),
    "intent-spends-no-answer": Break(
        [("guard.execution:_intent", "changes, [each.id for each in answers]", "changes")],
        "review",
        seed=486,
    ),
    "late-answer-approves": Break(
        [("guard.asking:_is_in_time", "and not question.is_expired(ruling.at)", "")],
        "review",
        seed=4,
    ),
    "answer-covers-a-changed-question": Break(
        [("guard.asking:_covers", "return is_shown and", "return")],
        "review",
        seed=24,
        host="proxy",
    ),
    "edit-is-ignored": Break(
        [("guard.exchanges:edit_in", "return (ruling.edited_args,)", "return None")],
        "review",
    ),
    "caller-reviews-their-own-call": Break(
        [("guard.questions:refuse_the_caller", "== _person(caller)", "is None")],
        "review",
    ),
    "reload-keeps-the-old-policy": Break(
        [("guard.settings:Shared.reloaded", "rulebook.digest == self.rulebook.digest", "True")],
        "budget",
        seed=3,
    ),
    "lost-message-was-never-said": Break(
        [("evidence.words:Words.hold", " or self._otherwise", "")],
        "said",
        seed=2,
    ),
    "secret-is-shown": Break(
        [("evidence.secrets:Redactor.args", "MASK if k in self._hidden else self.scrub(v)", "v")],
        "yes",
        seed=2,
    ),
}


@contextmanager
def broken(edits):
    """Swaps the code of each function, so that every reference to it is broken too."""
    with ExitStack() as stack:
        for name, old, new in edits:
            function = resolve_name(f"episem_guard.{name}")
            source = textwrap.dedent(inspect.getsource(function))
            if source.count(old) != 1:
                raise LookupError(f"{name} must hold {old!r} once; bring the break up to date")
            module = compile(source.replace(old, new), name, "exec")
            code = next(each for each in module.co_consts if isinstance(each, CodeType))
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = code
        yield


def find(each, seeds):
    """The first violation under a break that the sound guard lacks, or None."""

    def attempt(seed):
        return try_seed(each.host, each.journal, seed, Counter(), [each.topic])

    for seed in seeds:
        with broken(each.edits):
            failure = attempt(seed)
        if failure and failure.is_violation and attempt(seed) is None:
            return failure
    return None


def main(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    runs: Annotated[int, typer.Option(help="How many seeds to try for each, from 0.")] = 1_000,
    story: Annotated[bool, typer.Option(help="Print the shortened steps too.")] = False,
):
    """Break the guard in each way in turn, and search. Exits with 1 if a break is not found."""
    for name in set(names or ()) - BREAKS.keys():
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(BREAKS)}")
    missed = 0
    for name in names or BREAKS:
        failure = find(BREAKS[name], range(runs))
        missed += failure is None
        found = f"seed {failure.seed}: {failure.kind}" if failure else "NOT FOUND"
        print(f"{name:36}{found}", flush=True)
        if failure and story:
            with broken(BREAKS[name].edits):
                print(failure.shortened())
    raise typer.Exit(1 if missed else 0)


if __name__ == "__main__":
    typer.run(main)
