"""The runs of a trace, and the states of a thread, repeat one another's calls."""

from collections import Counter

from episem_guard.replay.blocks import ToolRequest


class Repeats:
    """Keeps a hash for each call that was reported, and none for a record without a thread."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._thread: str | None = None
        self._in_this_recording: Counter[int] = Counter()

    def begin(self, thread: str | None) -> bool:
        """Start on a recording, and say whether its thread has been seen."""
        self._thread = thread
        self._in_this_recording.clear()
        return not self._add(thread)

    def is_new(self, request: ToolRequest, *verdicts: str | None) -> bool:
        """A call is reported again if it is judged otherwise, so no refusal is ever hidden."""
        self._add(self._thread, request.tool)
        call = hash((request.tool, request.call_id, repr(request.args), verdicts))
        self._in_this_recording[call] += 1
        return self._add(self._thread, call, self._in_this_recording[call])

    def has_seen(self, thread: str, tool: str) -> bool:
        return hash((thread, tool)) in self._seen

    def _add(self, thread: str | None, *parts: object) -> bool:
        key = hash((thread, *parts))
        is_new = key not in self._seen
        if thread is not None:
            self._seen.add(key)
        return is_new
