"""Checks what the shape of a policy file cannot, and compiles its expressions."""

import glob
import hashlib
import json

from episem_guard.expression.flow import free_names
from episem_guard.policy.commits import compile_commit, compile_read
from episem_guard.policy.document import Document
from episem_guard.policy.expressions import Namespace
from episem_guard.policy.facts import compile_fact
from episem_guard.policy.loopholes import close_loopholes
from episem_guard.policy.model import Rulebook
from episem_guard.policy.spec import PolicySpec
from episem_guard.policy.upgrade import upgraded


def parse_policy(text: str, file: str) -> Rulebook:
    """Compile a policy that is to be used."""
    rulebook = compile_policy(text, file)
    for guarded in (*rulebook.commits.values(), *rulebook.reads.values()):
        if glob.escape(guarded.name) != guarded.name:
            cause = "a glob guards no tool, and works only under `unguarded`; name each tool"
            rulebook.document.fail((f"{guarded.kind}s", guarded.name), cause)
    return rulebook


def compile_policy(text: str, file: str) -> Rulebook:
    """Compile a policy as a journal stores it, with the mistakes that earlier releases let by."""
    document = Document(text, file)
    spec = document.validate(PolicySpec)
    facts = {name: compile_fact(document, spec, name) for name in spec.facts}
    commits = {name: compile_commit(document, spec, facts, name) for name in spec.commits}
    reads = {name: compile_read(document, spec, facts, name) for name in spec.reads}
    for position, name in enumerate(spec.unguarded):
        if name in commits or name in reads:
            role = "a commit" if name in commits else "a guarded read"
            document.fail(("unguarded", position), f"'{name}' is also {role}; keep one of the two")
    # Comments and layout do not change the digest. The order of keys does: it orders parameters.
    digest = hashlib.sha256(json.dumps(document.data).encode()).hexdigest()
    caller = Namespace(document, ()).optional(spec.caller, ("caller",))
    if caller is not None and free_names(caller.tree) != {"context"}:
        document.fail(("caller",), "this must come from `context` alone, as in context.user_id")
    rulebook = Rulebook(spec, document, text, digest, facts, commits, reads, caller)
    return upgraded(close_loopholes(rulebook))
