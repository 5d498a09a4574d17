"""Where every host hands over a call."""

import logging

from episem_guard.guard import chat, machine, messages
from episem_guard.guard.attempt import Attempt, without_journal
from episem_guard.guard.effects import Steps, cancelled_once
from episem_guard.guard.execution import record_bypass
from episem_guard.guard.host import Host, Outcome, withheld
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.read import read
from episem_guard.guard.settings import Shared
from episem_guard.policy.fit import unknown_sensitive

_logger = logging.getLogger("episem_guard")


def admit(host: Host, invocation: Invocation) -> Steps[Outcome]:
    """Run the call or withhold it, as the policy says. The tool's exception passes through."""
    rulebook, tool, enforce = host.shared.rulebook, invocation.tool, host.shared.options.enforce
    role = rulebook.role(tool, writes=invocation.declares_writes)
    if rulebook.asks_user and not (yield from arrive(host, tool)) and enforce:
        return withheld(messages.unrecorded(tool))
    if tool in host.shared.sources:
        return withheld(messages.guard_only(tool))
    # The tool may have appeared, or changed, since the host checked the policy against it.
    for guarded in rulebook.with_secrets.get(tool, ()):
        for misfit in unknown_sensitive(rulebook, guarded, invocation.parameters.taken):
            _logger.error("the policy %r: %s. %s", rulebook.name, misfit.cause, misfit.fix)
            if enforce:
                return withheld(messages.misfit(tool, misfit.cause))
    if host.is_commit(invocation):
        steps = record_bypass if invocation.is_answered else machine.commit
        outcome: Outcome = yield cancelled_once(
            steps(Attempt.at(host, invocation, rulebook.commits[tool]))
        )
        return outcome
    if role in ("source", "commit"):
        return (yield from read(host, invocation))
    if role == "unclassified":
        message = unclassified(host.shared, tool)
        if enforce:
            return withheld(message)
    return Outcome("ran", (yield invocation.run()))


def arrive(host: Host, tool: str) -> Steps[bool]:
    """End the user's open question, as any call does. False if the journal cannot be told."""
    try:
        if host.shared.rulebook.asks_user and host.hears:
            yield from chat.interrupt(host.thread)
    except Exception as error:
        without_journal(host, tool, error)
        return False
    return True


def unclassified(shared: Shared, tool: str) -> str:
    _logger.warning("the policy %r does not classify the tool %r", shared.rulebook.name, tool)
    shared.telemetry.unclassified(tool)
    return messages.unclassified(shared.rulebook, tool)
