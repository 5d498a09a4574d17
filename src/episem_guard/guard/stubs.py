"""What stays of a question once it is pruned or erased: that it was asked, and of which call.

Neither drops an event's kind or key, so a stub is all in those. It names the question and the
call's secret arguments, under the call's own key and under digests of its other arguments.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache

from episem_guard.data.values import plain_arguments
from episem_guard.evidence.events import NewEvent, key_of
from episem_guard.evidence.secrets import Storable
from episem_guard.guard.arguments import in_whole_numbers, without_defaults
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.host import Host
from episem_guard.guard.invocation import Invocation

_KIND = "stub:"


def leave(attempt: Attempt, question_id: str, *, for_equal_calls: bool = True) -> list[NewEvent]:
    """The events to write before a question."""
    host = attempt.host
    calls = [attempt.sent, attempt.invocation] if for_equal_calls else []
    secrets = sorted({name for call in calls for name in _storable(host, call).dropped})
    digests = [key for call in calls for key in _digests(host, call, secrets)]
    keys = [host.run_keys[0], *digests, *(key_of(d, host.caller) for d in digests if not secrets)]
    return [(_KIND + json.dumps([question_id, secrets]), key, {}) for key in dict.fromkeys(keys)]


def of_this_call(host: Host) -> list[str]:
    """The ids of the call's questions, oldest first, whoever its caller was."""
    return _ids(host, lambda secrets: host.run_keys)


def of_equal_calls(host: Host, call: Invocation) -> list[str]:
    """The ids of reviewers' questions about a call like this one, under any id and caller."""
    return _ids(host, cache(lambda secrets: _digests(host, call, secrets)))


def of_identical_calls(host: Host, call: Invocation) -> list[str]:
    """Those of them that had this caller, and no secret argument that could have differed."""
    return _ids(host, cache(lambda _: [key_of(d, host.caller) for d in _digests(host, call, ())]))


def _ids(host: Host, keys: Callable[[tuple[str, ...]], Iterable[str]]) -> list[str]:
    thread, found = host.thread, []
    for kind in dict.fromkeys(e.kind for e in thread.log.events() if e.kind.startswith(_KIND)):
        question_id, secrets = json.loads(kind.removeprefix(_KIND))
        if any(thread.get(kind, key) for key in keys(tuple(secrets))):
            found.append(question_id)
    return found


def _digests(host: Host, call: Invocation, secrets: Sequence[str]) -> list[str]:
    """`secrets` are those of the policy that asked, since a later one may mark others."""
    storable, defaults = _storable(host, call, secrets), call.parameters.defaults
    chosen = (without_defaults(storable.args(args), defaults) for args in _versions(call))
    return [key_of(call.tool, args) for args in chosen]


def _storable(host: Host, call: Invocation, secrets: Sequence[str] | None = None) -> Storable:
    """Leaves out even the secrets that a rule reads, as a stub outlasts their erasure."""
    rulebook = host.shared.rulebook
    return Storable(rulebook, call.tool, *_versions(call), needed=lambda _: False, dropped=secrets)


def _versions(call: Invocation) -> list[dict[str, object]]:
    """The arguments that the caller chose, before and after validation."""
    versions = []
    with suppress(Exception):
        versions.append(plain_arguments(call.given))
        versions.append({name: v for name, v in call.args().items() if name in call.given})
    return list(map(in_whole_numbers, versions))
