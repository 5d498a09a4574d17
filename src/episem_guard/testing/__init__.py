"""The omission experiment, on your own agent and tools."""

from episem_guard.testing.results import OmissionReport
from episem_guard.testing.search import arun_omissions, run_omissions

__all__ = ["OmissionReport", "arun_omissions", "run_omissions"]
