"""Which scopes a call belongs to, taking them, and learning what has been done in them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from episem_guard.data.values import leaves
from episem_guard.evidence.decision import History, scope_name
from episem_guard.evidence.events import key_of
from episem_guard.evidence.replies import Moment
from episem_guard.expression.compiler import Frame
from episem_guard.expression.flow import fields_read
from episem_guard.expression.unknown import Unknown
from episem_guard.guard.attempt import Attempt, is_refused, refused, without_journal
from episem_guard.guard.effects import Steps
from episem_guard.guard.lease import ScopeError
from episem_guard.guard.threads import using
from episem_guard.journal.base import Claim, Hold, Recorded
from episem_guard.policy.model import Commit, Expression, Rule

NOT_BEGUN = {"not_begun": True}
"""The recorded reply of a call whose tool did nothing, and which a resume may make again."""

_WITHOUT_A_THREAD = Unknown(
    "history is unknown: the conversation has earlier turns, but no thread id."
    " A developer must give each conversation a `thread_id`, or this commit a `scope`"
)


class Scopes(NamedTuple):
    own: str
    """Where its history is read."""
    held: list[str]
    """Where it is locked and recorded, in the order of locking."""
    watched: set[str]
    """Where other commits make its evidence stale."""


def enter(attempt: Attempt) -> Steps[tuple[Attempt, Recorded | None]]:
    """Take the call's scopes, or give it a refusal. Also gives an earlier run of it."""
    try:
        attempt, frame = yield from _frame(attempt)
        if frame is not None:
            return (yield from _take(attempt, _scopes(attempt, frame)))
    except ScopeError as error:
        attempt = attempt.refusing(refused("scope", "unknown", str(error)))
    except Exception as error:
        return attempt.refusing(without_journal(attempt.host, attempt.tool, error)), None
    # The scope's holder may be this very call, of which "did not run" would be untrue.
    try:
        yield from attempt.host.thread.refresh()
        return (yield from _earlier_run(attempt, (yield from _recall(attempt, _run_keys(attempt)))))
    except Exception as error:
        without_journal(attempt.host, attempt.tool, error)
    return attempt, None


def stand_alone(attempt: Attempt) -> Steps[None]:
    """Take a scope of its own, for a call that runs without its scopes and is owed a receipt."""
    scope, shared = f"call:{attempt.receipt_id}", attempt.host.shared
    yield from attempt.lease.release()
    yield from attempt.lease.acquire(Claim([scope], shared.rulebook, attempt.rules, scope), 0)


def catch_up(attempt: Attempt) -> Steps[Attempt]:
    """Learn what a guarded read depends on. It waits its turn only if it counts or keeps itself."""
    rules, thread = attempt.rules, attempt.host.thread
    rulebook = thread.rulebook
    try:
        if rulebook.has_kept_scopes:
            yield from thread.refresh()
        if rules.history_read or rules.reads_counted or rules.name in rulebook.kept_tools:
            own = thread.scope if rules.history_read else f"reads:{thread.scope}"
            return (yield from _take(attempt, Scopes(own, [own], _watched(attempt))))[0]
        if rulebook.remembers or (rules.facts_read and rulebook.commits):
            yield from thread.catch_up(_watched(attempt))
    except ScopeError as error:
        return attempt.refusing(refused("scope", "unknown", str(error)))
    except Exception as error:
        return attempt.refusing(without_journal(attempt.host, attempt.tool, error))
    return attempt


def _frame(attempt: Attempt) -> Steps[tuple[Attempt, Frame | None]]:
    """What scopes are computed from. None, with a refusal, if a kept fact for one is missing."""
    thread = attempt.host.thread
    if not thread.rulebook.has_kept_scopes:
        return attempt, _plain_frame(attempt)
    yield from thread.refresh()
    needed = [
        other.scope
        for other in thread.rulebook.commits.values()
        if other.scope and (other is attempt.rules or attempt.tool in other.history_read)
    ]
    judge = partial(attempt.judge, rules=_needing(attempt.rules, needed))
    judgement = yield from attempt.recovery.pursue(judge)
    if judgement.decision.missing or is_refused(judgement):
        return attempt.refusing(replace(judgement, frame={})), None
    return attempt, judgement.frame


def _plain_frame(attempt: Attempt) -> Frame:
    return {"args": attempt.args, "context": attempt.host.thread.context.data, "now": attempt.now()}


def _needing(rules: Commit, scopes: Iterable[Expression]) -> Commit:
    """The same tool with rules that hold wherever these scopes have a value."""

    def has_value(scope: Expression, frame: Frame) -> Any:
        return next((leaf for leaf in leaves(scope.run(frame)) if type(leaf) is Unknown), True)

    tests = (Rule("scope", replace(s, run=partial(has_value, s)), None) for s in scopes)
    return replace(rules, rules=tuple(tests), confirms=())


def _watched(attempt: Attempt) -> set[str]:
    thread = attempt.host.thread
    if not (scopes := thread.rulebook.scopes):
        return {thread.scope}
    frame = _plain_frame(attempt)
    if thread.rulebook.has_kept_scopes:
        frame = attempt.judge(rules=_needing(attempt.rules, ())).frame
    return {thread.scope, *filter(None, (scope_name(scope.run(dict(frame))) for scope in scopes))}


def _scopes(attempt: Attempt, frame: Frame) -> Scopes:
    host, commit = attempt.host, attempt.rules
    commits, thread = host.shared.rulebook.commits, host.thread.scope

    def is_lost_on(counting: Commit, counted: Commit) -> bool:
        """Whether one commit is scoped by arguments that another, scoped by its own, lacks."""
        if not (counting.scope and counted.scope) or counting.scope.tree == counted.scope.tree:
            return False
        needed, parameters = fields_read(counting.scope.tree, "args"), host.parameters(counted.name)
        return needed is not None and not needed <= (parameters.names if parameters else set())

    for name in sorted(commit.history_read - {commit.name}):
        if is_lost_on(commit, commits[name]):
            raise ScopeError(
                f"its rules count earlier calls of {name}, whose arguments do not say which"
                " of its scopes they belong to; a developer must give both commits the same scope"
            )
    own, held, watched = thread, {thread}, {thread}
    for other in commits.values():
        if other.scope is None:
            continue
        scope = scope_name(value := other.scope.run(dict(frame)))
        # A commit whose rules count this one has to find it, so it is recorded there as well.
        is_counted = commit.name in other.history_read
        if scope is not None:
            watched.add(scope)
            if other is commit or is_counted:
                held.add(scope)
            if other is commit:
                own = scope
        elif other is commit:
            errors = (leaf.error for leaf in leaves(value) if isinstance(leaf, Unknown))
            why = next((f" ({error})" for error in errors if error), "")
            raise ScopeError(
                f"its scope, {other.scope.text}, is not a string or an integer here{why}"
            )
        elif is_counted and not is_lost_on(other, commit):
            raise ScopeError(
                f"{other.name} counts it within {other.scope.text}, which has no value here;"
                " a developer must give both commits the same scope"
            )
    return Scopes(own, sorted(held), watched)


def _runs_once(attempt: Attempt) -> bool:
    return attempt.rules.kind == "commit" and attempt.host.shared.options.enforce


def _run_keys(attempt: Attempt) -> list[str]:
    """The key that the call takes, and then any under which it may have been made before."""
    return attempt.host.run_keys if _runs_once(attempt) else []


def _take(attempt: Attempt, scopes: Scopes) -> Steps[tuple[Attempt, Recorded | None]]:
    host, thread, options = attempt.host, attempt.host.thread, attempt.host.shared.options
    if _runs_once(attempt):
        yield from host.make_resumable()
    keys = _run_keys(attempt)
    shown = host.shown_commits() if attempt.rules.history_read else {}
    places = dict.fromkeys([thread.scope, *([scopes.own] if thread.id is None else [])])
    watched, within = thread.watching(scopes.watched)
    claim = Claim(
        scopes.held,
        thread.rulebook,
        attempt.rules,
        scopes.own,
        run_key=keys[0] if keys else None,
        aliases=keys[1:],
        watched=watched,
        within=within,
        call_ids_of=[(scope, tool) for tool in shown for scope in places],
        thread=None if thread.id is None else (thread.id, thread.log.position),
        now=options.now() if options.clock else None,
        linger=options.linger,
    )
    hold = yield from attempt.lease.acquire(claim, options.lock_timeout)
    yield from thread.learn(hold.events, hold.changes, hold.now())
    attempt = attempt._replace(run_key=claim.run_key)
    attempt, recorded = yield from _earlier_run(attempt, hold.recorded)
    if recorded:
        return attempt, recorded
    history, position = _history(attempt, hold, shown), thread.log.position
    return attempt._replace(history=history, began=Moment.now(), log_position=position), None


def _history(
    attempt: Attempt, hold: Hold, shown: dict[str, Counter[str | None]]
) -> History | Unknown | None:
    """None where the conversation shows a commit that the journal lacks."""
    if attempt.host.thread.id is None and not attempt.rules.scope and attempt.host.has_earlier_turn:
        return _WITHOUT_A_THREAD
    if hold.history is None:
        return Unknown(hold.history_problem)
    for (_, tool), call_ids in hold.call_ids.items():
        shown[tool] -= Counter(call_ids)
    return None if any(shown.values()) else hold.history


def _recall(attempt: Attempt, keys: list[str]) -> Steps[Recorded | None]:
    journal = attempt.host.shared.journal
    return using(journal, lambda: next(filter(None, map(journal.recall, keys)), None))


def _earlier_run(
    attempt: Attempt, recorded: Recorded | None
) -> Steps[tuple[Attempt, Recorded | None]]:
    """A key is taken for good, so a call that never began goes on under one derived from it."""
    if _runs_once(attempt) and (further := (yield from attempt.host.further_run_keys())):
        recorded = recorded or (yield from _recall(attempt, further))
    keys = _run_keys(attempt)
    while recorded is not None and recorded.reply == NOT_BEGUN:
        keys = [key_of(key, recorded.receipt.id) for key in keys]
        attempt, recorded = attempt._replace(run_key=keys[0]), (yield from _recall(attempt, keys))
    return attempt, recorded
