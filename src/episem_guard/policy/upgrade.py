"""Brings a policy of an older version up to date as it loads. Its text and digest stay."""

from dataclasses import replace

from episem_guard.policy.model import Rulebook


def upgraded(rulebook: Rulebook) -> Rulebook:
    """Version 1 could have a source that takes any text, so it still loads with one."""
    for location, code, cause, fix in rulebook.loopholes:
        if code == "any-text" and rulebook.document.origin(location).layer.spec.version > 1:
            rulebook.document.fail(location, f"{cause}. {fix.rstrip('.')}")
    return replace(rulebook, spec=rulebook.spec.model_copy(update={"version": 2}))
