"""`try_hold` on top of `claim`, while its users move over."""

from datetime import UTC, datetime
from secrets import token_hex
from types import SimpleNamespace
from typing import Any

from episem_guard.journal.base import Claim

BOOKMARKS: dict[Any, Any] = {}
_NO_RULES: Any = SimpleNamespace(name="", commits={})


def _claim(scopes: Any, own: str = "", tools: Any = (), window: Any = None, **more: Any) -> Claim:
    commit: Any = SimpleNamespace(history_read=set(tools), history_window=window, scope=None)
    return Claim(scopes, type("Rules", (), vars(_NO_RULES))(), commit, own, **more)


def key_of(history: Any) -> Any:
    return tuple((tool, len(c), c[-1].at) for tool, c in sorted(history.items()) if c)


class OldHold:
    def __init__(self, journal: Any, hold: Any) -> None:
        self._journal, self._hold = journal, hold
        self.begin, self.finish, self.release = hold.begin, hold.finish, hold.release

    @classmethod
    def take(cls, journal: Any, scopes: Any) -> Any:
        hold = journal.claim(_claim(scopes))
        return hold and cls(journal, hold)

    def _read(self, *args: Any, **more: Any) -> Any:
        hold = self._journal.claim(_claim([token_hex()], *args, **more))
        hold.release()
        return hold

    def history(self, scope: str, tools: Any, since: Any = None) -> Any:
        hold = self._read(scope, tools, since and datetime.now(UTC) - since)
        calls = {t: [SimpleNamespace(tool=t, **c) for c in cs] for t, cs in hold.history.items()}
        BOOKMARKS[key_of(calls)] = self._hold.bookmark = hold.bookmark
        return [call for some in calls.values() for call in some]

    def call_ids(self, scope: str, tool: str) -> Any:
        return self._read(call_ids_of=[(scope, tool)]).call_ids[scope, tool]

    def changes(self, scope: str, after: int, within: float) -> Any:
        return self._read(watched={scope: after}, within=within).changes[scope]
