"""Running a source tool and keeping its reply as evidence."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from episem_guard.data.values import UnreadableError
from episem_guard.evidence.findings import Evidence
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, capture
from episem_guard.guard.effects import Steps
from episem_guard.hosts.langchain.invocation import Invocation
from episem_guard.hosts.langchain.tools import default_arguments


def observe(
    invocation: Invocation, evidence: Evidence, keep: Callable[[Reply], None]
) -> Steps[Any]:
    """The tool's output, or its exception, passes through unchanged."""
    tool, call, began = invocation.tool, invocation.call, Moment.now()
    evidence.store.defaults[tool.name] = default_arguments(tool)
    returned = NO_REPLY
    try:
        output = yield invocation.effect()
        returned = invocation.reply(output)
    except Exception as error:
        returned = capture(error)
        raise
    finally:
        # A call whose arguments cannot be read is about no subject.
        with suppress(UnreadableError):
            args, asked = invocation.received()
            keep(Reply(tool.name, args, returned, began, call["id"], asked=asked))
    return output
