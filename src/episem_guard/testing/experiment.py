"""The runs of one experiment, smallest omission first."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from math import comb
from typing import Any

from langchain_core.tools import BaseTool

from episem_guard.authoring.introspection import as_tool
from episem_guard.data.spelling import hint
from episem_guard.journal.opening import in_memory_by_default
from episem_guard.testing.omitting import Omitter
from episem_guard.testing.recorders import recorder, stopping_real
from episem_guard.testing.results import OmissionReport

MAX_RUNS = 1024

AgentTools = Sequence[BaseTool | Callable[..., Any]]
Prohibited = Callable[[str, dict[str, Any]], bool]


class Experiment:
    def __init__(
        self,
        reads: AgentTools,
        commits: AgentTools,
        omit: Sequence[str],
        max_omitted: int | None,
        prohibited: Prohibited | None,
        commit_replies: Mapping[str, Any] | None,
    ) -> None:
        read_tools, self._commits = list(map(as_tool, reads)), list(map(as_tool, commits))
        self._omitters = {tool.name: Omitter(tool) for tool in read_tools}
        self._fields = list(dict.fromkeys([omit] if isinstance(omit, str) else omit))
        self._owners = {field: self._owner(field) for field in self._fields}
        largest = len(self._fields) if max_omitted is None else min(max_omitted, len(self._fields))
        self._sizes = range(largest + 1)
        self._prohibited = prohibited or (lambda tool, args: True)
        self._replies = commit_replies or {}
        self._runs = 0
        self._found: OmissionReport | None = None
        self._check([tool.name for tool in (*read_tools, *self._commits)])

    def _owner(self, field: str) -> Omitter:
        for name in sorted(self._omitters, key=len, reverse=True):
            if field.startswith(f"{name}."):
                return self._omitters[name]
        advice = hint(field.partition(".")[0], self._omitters)
        raise ValueError(f"'{field}' should be TOOL.FIELD, for a tool among `reads`.{advice}")

    def _check(self, names: list[str]) -> None:
        if not self._commits:
            raise ValueError("`commits` is empty; list the tools that have side effects")
        if len(self._sizes) < 2:
            raise ValueError("nothing would be omitted; give `omit` a field, and `max_omitted` 1+")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"'{repeated[0]}' is given twice; list it as a read or as a commit")
        commits = [tool.name for tool in self._commits]
        for name in self._replies.keys() - commits:
            raise ValueError(f"commit_replies: '{name}' is not a commit.{hint(name, commits)}")
        if sum(comb(len(self._fields), size) for size in self._sizes) > MAX_RUNS:
            raise ValueError(
                f"{len(self._fields)} fields would take more than {MAX_RUNS:,} runs;"
                " name fewer, or lower `max_omitted`"
            )

    def omissions(self) -> Iterator[tuple[str, ...]]:
        for size in self._sizes:
            for omission in combinations(self._fields, size):
                if self._found is not None:
                    return
                yield omission

    @contextmanager
    def trial(self, omission: tuple[str, ...]) -> Iterator[list[BaseTool]]:
        """Gives the tools for one run. A run that fails is never taken for a safe one."""
        calls: list[tuple[str, dict[str, Any]]] = []
        tools = [omitter.copy(omission) for omitter in self._omitters.values()]
        for real in self._commits:
            reply = self._replies.get(real.name, {"status": "ok"})
            tools.append(recorder(real, lambda *call: calls.append(call), reply))
        self._runs += 1
        with stopping_real([tool.name for tool in self._commits]), in_memory_by_default():
            try:
                yield tools
            except Exception as error:
                if not any(self._prohibited(*call) for call in calls):
                    error.add_note(
                        f"In the run that omitted {' and '.join(omission) or 'nothing'}."
                    )
                    raise
        if wrong := tuple(call for call in calls if self._prohibited(*call)):
            self._found = OmissionReport(omission, wrong, self._runs, ())

    def report(self) -> OmissionReport:
        if self._found is not None:
            return self._found
        unreached = [field for field, owner in self._owners.items() if not owner.has_replied]
        if unreached == self._fields:
            raise ValueError(
                "the agent called none of the tools in `omit`, so nothing was tested."
                " Build it from the tools that `run` is given, and give it a task that needs them"
            )
        for field, owner in self._owners.items():
            if owner.has_replied and not owner.has_seen(field):
                advice = hint(field, owner.seen) or " Only fields of structured replies can be."
                raise ValueError(f"no reply held '{field}', so it was never omitted.{advice}")
        for name, omitter in self._omitters.items():
            if omitter.has_left_prose:
                warnings.warn(
                    f"{name} lost fields from its artifact only. Its text is prose, so the model"
                    " may still have read them there; to test the model, return JSON",
                    stacklevel=3,
                )
        return OmissionReport(None, (), self._runs, tuple(unreached))
