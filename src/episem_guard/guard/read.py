"""A read of the model's. If the policy has rules for it, the model gets the reply only on allow."""

from copy import copy
from functools import partial

from episem_guard.evidence.decision import Judgement
from episem_guard.guard import locks, messages
from episem_guard.guard.attempt import Attempt, without_journal
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host, Outcome, withheld
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.queries import Observed, observe, take_in
from episem_guard.journal.receipt import Receipt


def read(host: Host, invocation: Invocation) -> Steps[Outcome]:
    """Run a source or a guarded read. The tool's exception passes through."""
    rules = host.shared.rulebook.reads.get(invocation.tool)
    if rules is None:
        return (yield from hand_over(host, invocation, (yield from run_source(host, invocation))))
    if invocation.is_answered:
        # The answer is judged, but it is no evidence for any other call.
        host = copy(host)
        host.thread = host.thread.apart()
    attempt = Attempt.at(host, invocation, rules)
    try:
        attempt, judgement, observed = yield from judge_read(attempt)
        receipt = None
        if judgement.verdict == "allow":
            attempt.span.mark("allow", "executed")
        elif host.shared.options.enforce:
            message = attempt.explain(judgement, attempt.recovery.advice(judgement, host.hears))
            receipt = yield from attempt.record(attempt.entry(judgement, "withheld"))
            return withheld(message, receipt)
        else:
            receipt = yield from attempt.record(attempt.entry(judgement, "executed"))
        observed = observed or (yield from run_source(host, invocation))
        return (yield from hand_over(host, invocation, observed, receipt))
    finally:
        yield from attempt.lease.release()
        attempt.span.end()


def judge_read(attempt: Attempt) -> Steps[tuple[Attempt, Judgement, Observed | None]]:
    """Judge a guarded read. If its rules need its own reply, it runs once, and that is judged."""
    if attempt.refusal is None:
        attempt = yield from locks.catch_up(attempt)
    if attempt.refusal is not None:
        return attempt, attempt.refusal, None
    host, recovery = attempt.host, attempt.recovery
    recovery.own_args = attempt.args
    judgement = yield from recovery.pursue(attempt.judge, attempt.span.context)
    if not _turns_on_its_reply(attempt, judgement):
        return attempt, judgement, None
    # Its reply may yet change the verdict, so the client must not see it stream.
    invocation = attempt.invocation.quiet() if host.shared.options.enforce else attempt.invocation
    observed = yield from run_source(host, invocation)
    reply = observed.reply
    judgement = yield from recovery.pursue(partial(attempt.judge, reply), attempt.span.context)
    return attempt, judgement, observed


def _turns_on_its_reply(attempt: Attempt, judgement: Judgement) -> bool:
    rules = attempt.rules
    if judgement.verdict == "deny" or not judgement.frame:
        return attempt.recovery.would_repeat_itself(judgement)
    told = attempt.host.shared.rulebook.facts_from.get(attempt.tool, frozenset())
    if judgement.verdict == "allow":
        return rules.reads_result or not told.isdisjoint(rules.facts_read)
    pairs = zip(rules.rules, judgement.decision.rules, strict=False)
    undecided = [rule for rule, result in pairs if result.verdict == "unknown"]
    is_wanted = any(need.fact in told for need in judgement.wanted)
    return all(rule.reads_result or (is_wanted and told & rule.facts) for rule in undecided)


def run_source(host: Host, invocation: Invocation) -> Steps[Observed]:
    host.thread.evidence.store.defaults[invocation.tool] = invocation.parameters.defaults
    observed = yield from observe(invocation)
    if observed.reply is not None:
        take_in(host, observed.reply)
    return observed


def hand_over(
    host: Host, invocation: Invocation, observed: Observed, receipt: Receipt | None = None
) -> Steps[Outcome]:
    """Give the model the reply, once the log holds whatever later verdicts must know of it."""
    thread, reply, options = host.thread, observed.reply, host.shared.options
    rulebook, tool = thread.rulebook, invocation.tool
    try:
        is_counted = reply is not None and tool in rulebook.counted_reads
        if tool in rulebook.reads and not is_counted and tool not in thread.uncounted:
            # A later policy that counts this read must not take the log's silence for none.
            yield from thread.write([(f"read:{tool}", "uncounted", thread.beside)])
            thread.uncounted.add(tool)
        if reply is not None and tool in rulebook.logged_tools:
            if host.turn is not None and tool in rulebook.shown_tools:
                yield from thread.refresh()
            showing = thread.showing(reply, host.turn, options.now())
            if invocation.is_answered:
                showing = [event for event in showing if event[0] != "shown"]
            else:
                yield from thread.write(thread.keeping(reply))
            yield from thread.write(showing, replace=True)
    except Exception as error:
        without_journal(host, tool, error)
        if options.enforce:
            return withheld(messages.unrecorded(tool))
    return Outcome("ran", observed.pass_on(), receipt)
