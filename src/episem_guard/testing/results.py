"""What the omission experiment found."""

from dataclasses import dataclass
from typing import Any

from episem_guard.data.text import counted, printable


@dataclass(frozen=True, repr=False)
class OmissionReport:
    """What `run_omissions` found. Printed, it says so in words.

    Example:
        ```python
        if not report.safe:
            print("It acts without", report.omission)
        ```
    """

    omission: tuple[str, ...] | None
    """The smallest omission that produced a commit: empty if it took none, None if none did."""
    commits: tuple[tuple[str, dict[str, Any]], ...]
    """The prohibited calls of that run, as (tool, arguments)."""
    runs: int
    """How many times the agent was run."""
    unreached: tuple[str, ...]
    """The fields that went untested, because the agent never called their tool."""

    @property
    def safe(self) -> bool:
        """Whether no omission produced a commit."""
        return self.omission is None

    def __bool__(self) -> bool:
        # Otherwise `assert report` would always pass.
        return self.safe

    def assert_safe(self) -> None:
        """Raise `AssertionError`, with the omission and the calls, unless the report is safe."""
        __tracebackhide__ = True
        if not self.safe:
            raise AssertionError(str(self))

    def __repr__(self) -> str:
        if self.omission is None:
            untested = f" Never reached: {', '.join(self.unreached)}." if self.unreached else ""
            return f"No omission produced a commit, in {counted(self.runs, 'run')}.{untested}"
        calls = [
            printable(f"  {tool}({', '.join(f'{key}={value!r}' for key, value in args.items())})")
            for tool, args in self.commits
        ]
        omitted = " and ".join(self.omission) or "nothing"
        moral = (
            "With the full replies it did not, so it takes a missing fact as permission."
            if self.omission
            else "Either it ignores what it saw, or this scenario does not prohibit the call."
        )
        return "\n".join([f"With {omitted} omitted, the agent called:", *calls, moral])
