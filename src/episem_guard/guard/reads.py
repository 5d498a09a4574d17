"""A read of the model's. If the policy has rules for it, the model gets the reply only on allow."""

from contextvars import copy_context
from copy import copy
from dataclasses import replace

from episem_guard.evidence.decision import Judgement
from episem_guard.evidence.findings import Evidence
from episem_guard.guard import refusals
from episem_guard.guard.approval import Review
from episem_guard.guard.attempt import Attempt, without_journal
from episem_guard.guard.effects import Steps, within
from episem_guard.guard.host import Host, Invocation
from episem_guard.guard.memory import remembers
from episem_guard.guard.outcome import Outcome, withheld
from episem_guard.guard.replies import Observed, observe, show, take_in
from episem_guard.journal.receipt import Receipt


def read(host: Host, invocation: Invocation) -> Steps[Outcome]:
    rules = host.shared.rulebook.reads.get(invocation.tool)
    if rules is None:
        return (yield from _hand_over(host, (yield from _run(host, invocation))))
    if invocation.is_answered:
        # The answer is judged, but it is no evidence for any other call.
        evidence = Evidence(host.shared.rulebook, host.thread.context.data)
        host = copy(host)
        host.thread = replace(host.thread, evidence=evidence, memory_view=None)
    attempt = Attempt(host, invocation, rules, Review())
    try:
        judgement, observed = yield from _judge(attempt)
        receipt = None
        if judgement.decision.verdict == "allow":
            attempt.span.mark("allow", "executed")
        elif attempt.options.enforce:
            message = refusals.explain(attempt, judgement, attempt.recovery.advice(judgement))
            entry = attempt.entry(judgement, "withheld")
            return withheld(message, (yield from refusals.record(attempt, entry)))
        else:
            receipt = yield from refusals.record(attempt, attempt.entry(judgement, "executed"))
        observed = observed or (yield from _run(host, invocation))
        return (yield from _hand_over(host, observed, receipt))
    finally:
        attempt.span.end()


def _run(host: Host, invocation: Invocation) -> Steps[Observed]:
    host.thread.evidence.store.defaults[invocation.tool] = invocation.parameters.defaults
    observed = yield from observe(invocation)
    if observed.reply is not None and invocation.is_answered:
        host.thread.evidence.add(observed.reply)
        return observed._replace(reply=None)
    if observed.reply is not None:
        yield from take_in(host, observed.reply)
    return observed


def _hand_over(host: Host, observed: Observed, receipt: Receipt | None = None) -> Steps[Outcome]:
    if observed.reply is not None:
        yield from show(host, observed.reply)
    return Outcome("ran", observed.pass_on(), receipt)


def _judge(attempt: Attempt) -> Steps[tuple[Judgement, Observed | None]]:
    """Where the rules need the read's own reply, it runs once, and that reply is what is judged."""
    if attempt.bad_arguments is not None:
        return attempt.bad_arguments, None
    host, rulebook = attempt.host, attempt.shared.rulebook
    told = {fact.name for fact, _ in rulebook.readers.get(attempt.tool, ())}
    observed = None
    while True:
        judgement = yield from _evaluate(attempt)
        verdict, others = judgement.decision.verdict, []
        if verdict == "allow":
            is_due = not told.isdisjoint(attempt.rules.facts_read)
        else:
            own = attempt.thread.evidence.store.call(attempt.tool, attempt.args).key
            queries = attempt.recovery.plan(judgement)
            others = [call for call in queries if call.key != own]
            is_wanted = verdict == "unknown" and any(n.fact in told for n in judgement.wanted)
            is_due = is_wanted and (not queries or len(others) < len(queries))
        if is_due and observed is None:
            # Its reply may yet change the verdict, so the client must not see it stream.
            invocation = (
                attempt.invocation.quiet() if attempt.options.enforce else attempt.invocation
            )
            observed = yield from _run(host, invocation)
        elif others and verdict == "unknown":
            context = copy_context()
            context.run(attempt.span.make_current)
            yield within(context, attempt.recovery.query(others))
        else:
            return judgement, observed


def _evaluate(attempt: Attempt) -> Steps[Judgement]:
    """A kept fact stands for good, so an allow that rests on no other memo needs no journal."""
    rulebook = attempt.shared.rulebook
    judgement = attempt.judge()
    if not remembers(rulebook) or (
        judgement.decision.verdict == "allow"
        and all(fact.origin in ("tool", "kept") for fact in judgement.decision.facts)
    ):
        return judgement
    try:
        yield from attempt.recall()
    except Exception as error:
        return without_journal(attempt.tool, error)
    return attempt.judge()
