"""Taking a commit's scopes, and learning from the journal what has been done in them."""

from collections import Counter

from episem_guard.evidence.replies import Moment, tick
from episem_guard.expression.unknown import Unknown
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.effects import Steps
from episem_guard.guard.idempotency import key_of
from episem_guard.guard.lease import using
from episem_guard.guard.memory import remembers
from episem_guard.guard.scopes import ScopeError, Scopes, scopes_of
from episem_guard.journal.base import Claim, Hold, Recorded

NOT_BEGUN = {"not_begun": True}
"""The recorded reply of a call whose tool did nothing, and which a resume may make again."""
_WITHOUT_A_THREAD = Unknown(
    "history is unknown: the conversation has earlier turns, but no thread id."
    " A developer must give each conversation a `thread_id`, or this commit a `scope`"
)


def earlier_run(attempt: Attempt, recorded: Recorded | None) -> Steps[Recorded | None]:
    """A key is taken for good, so a call that never began goes on under one derived from it."""
    journal = attempt.shared.journal
    while recorded is not None and recorded.reply == NOT_BEGUN:
        attempt.run_key = key_of(attempt.run_key, recorded.receipt.id)
        recorded = yield from using(journal, lambda: journal.recall(attempt.run_key))
    return recorded


def enter_scopes(attempt: Attempt) -> Steps[Recorded | None]:
    """Returns what became of the call, if the journal has seen it before."""
    host, journal, options = attempt.host, attempt.shared.journal, attempt.options
    scopes = _scopes(attempt)
    # The in-memory journal would not outlive a crash either.
    if options.enforce and journal.is_durable:
        yield from host.make_resumable()
    shown = host.shown_commits() if attempt.rules.history_read else {}
    claim = _claim(attempt, scopes, list(shown))
    try:
        hold = yield from attempt.lease.acquire(claim, options.lock_timeout)
    except ScopeError:
        # The holder may be this very call, of which "did not run" would be untrue.
        if options.enforce:
            found = yield from using(journal, lambda: journal.recall(attempt.run_key))
            if recorded := (yield from earlier_run(attempt, found)):
                return recorded
        raise
    if recorded := (yield from earlier_run(attempt, hold.recorded)):
        return recorded
    _catch_up(attempt, hold)
    for (_, tool), call_ids in hold.call_ids.items():
        shown[tool] -= Counter(call_ids)
    if attempt.thread.id is None and attempt.rules.scope is None and host.has_earlier_turn:
        attempt.history = _WITHOUT_A_THREAD
    elif hold.history is None:
        attempt.history = Unknown(hold.history_problem)
    else:
        attempt.history = None if any(shown.values()) else hold.history
    if remembers(attempt.shared.rulebook):
        yield from attempt.recall()
    return None


def stand_alone(attempt: Attempt) -> Steps[None]:
    """Shadow mode runs a call that did not get its scopes, and still owes it a receipt."""
    scope = f"call:{attempt.receipt_id}"
    yield from attempt.lease.release()
    yield from attempt.lease.acquire(
        Claim([scope], attempt.shared.rulebook, attempt.rules, scope), 0
    )


def _scopes(attempt: Attempt) -> Scopes:
    def names(tool: str) -> frozenset[str]:
        parameters = attempt.host.parameters(tool)
        return parameters.names if parameters else frozenset()

    thread = attempt.thread
    frame = {"args": attempt.args, "context": thread.context.data, "now": attempt.now()}
    return scopes_of(attempt.shared.rulebook, attempt.rules, thread.scope, frame, names)


def _claim(attempt: Attempt, scopes: Scopes, shown: list[str]) -> Claim:
    rulebook, thread = attempt.shared.rulebook, attempt.thread
    within = rulebook.longest_max_age
    facts = rulebook.facts.values()
    if not rulebook.shown_tools and not any(s.as_of for fact in facts for s in fact.sources):
        # No reply is older than the thread's evidence, so earlier commits make none stale.
        within = min(within, (tick() - thread.born) / 1e9)
    places = dict.fromkeys([thread.scope, *([scopes.own] if thread.id is None else [])])
    return Claim(
        scopes.held,
        rulebook,
        attempt.rules,
        scopes.own,
        run_key=attempt.run_key if attempt.options.enforce else None,
        watched={scope: thread.positions.get(scope, 0) for scope in scopes.watched},
        within=within,
        call_ids_of=[(scope, tool) for tool in shown for scope in places],
    )


def _catch_up(attempt: Attempt, hold: Hold) -> None:
    thread, attempt.began = attempt.thread, Moment.now()
    with thread.evidence.lock:
        for scope, changes in hold.changes.items():
            thread.apply(scope, changes)
        if attempt.review.approval is not None:
            thread.evidence.read_again()
