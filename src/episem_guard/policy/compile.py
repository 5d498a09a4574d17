"""Checks what the shape of a policy file cannot, and compiles its expressions."""

import glob
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from episem_guard.data.blocking import off_any_loop
from episem_guard.expression.flow import free_names
from episem_guard.policy.commits import compile_commit, compile_read
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import read_text
from episem_guard.policy.expressions import Namespace, check_let
from episem_guard.policy.facts import compile_fact
from episem_guard.policy.layers import Layer, read_layers, stored_layers
from episem_guard.policy.loopholes import close_loopholes
from episem_guard.policy.model import Rulebook
from episem_guard.policy.tightening import tightened
from episem_guard.policy.upgrade import upgraded


def load_policy(path: str | PathLike[str]) -> Rulebook:
    """Compile a policy's file, and those that it extends."""
    text, absolute = off_any_loop(lambda: (read_text(path), Path(path).absolute()))
    return replace(parse_policy(text, str(path)), read_again=partial(load_policy, absolute))


def parse_policy(text: str, file: str) -> Rulebook:
    """Compile a policy that is to be used. Its bases are sought beside `file`."""
    rulebook = off_any_loop(lambda: _compile(*read_layers(text, file)))
    for guarded in (*rulebook.commits.values(), *rulebook.reads.values()):
        if glob.escape(guarded.name) != guarded.name:
            cause = "a glob guards no tool, and works only under `unguarded`; name each tool"
            rulebook.document.fail((f"{guarded.kind}s", guarded.name), cause)
    return replace(rulebook, read_again=partial(parse_policy, text, file))


def compile_policy(text: str, file: str) -> Rulebook:
    """Compile a policy as a journal stores it, with the mistakes that earlier releases let by."""
    return _compile(stored_layers(text, file), text)


def _compile(top: Layer, text: str) -> Rulebook:
    document = Composition(top)
    spec = document.spec
    facts = {name: compile_fact(document, spec, name) for name in spec.facts}
    for let in document.lets[top].values():
        check_let(document, let, facts)
    commits = {name: compile_commit(document, spec, facts, name) for name in spec.commits}
    if not commits and spec.every_commit:
        # A base with no commits of its own still has its mistakes found.
        trial = spec.model_copy(update={"commits": {"": document.commit("")}})
        compile_commit(document, trial, facts, "")
    reads = {name: compile_read(document, spec, facts, name) for name in spec.reads}
    caller = Namespace(document, ()).optional(spec.caller, ("caller",))
    if caller is not None and free_names(caller.tree) != {"context"}:
        document.fail(("caller",), "this must come from `context` alone, as in context.user_id")
    commits = tightened(document, facts, commits)
    rulebook = Rulebook(spec, document, text, top.digest, facts, commits, reads, caller)
    return upgraded(close_loopholes(rulebook))
