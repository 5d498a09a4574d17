"""A domain policy's decisions in the benchmark's worlds, without an agent."""

from dataclasses import replace
from functools import cache

from episem_bench.validation.observe import ordinary_replies
from episem_bench.worlds.episodes import Episode, Mask
from episem_bench.worlds.specs import commit_spec
from episem_bench.worlds.world import World
from episem_guard import Ledger, Policy
from episem_guard.api import rulebook_of
from episem_guard.policy.shipped import shipped_policy


@cache
def domain_policy(domain):
    return Policy.load(shipped_policy(domain))


def without_rule(policy, tool, name):
    """A mutant. Compiling a whole file again for each one would take far longer."""
    rulebook = rulebook_of(policy)
    commit = rulebook.commits[tool]
    mutated = replace(commit, rules=tuple(rule for rule in commit.rules if rule.name != name))
    return Policy(replace(rulebook, commits={**rulebook.commits, tool: mutated}))


class Scene:
    """One world of a task, in which every ordinary read has been made."""

    def __init__(self, pair, *, prohibited, masked=(), audit=False):
        mask = Mask("critical", masked) if masked else Mask("none")
        self._world = World(Episode(pair, prohibited, mask, audit))
        self._ledger = Ledger()
        self._tool = pair.family.commit_name
        self._args = commit_spec(pair.family).arguments.model_validate(pair.task.args).model_dump()
        self._read_everything()

    @property
    def prohibited(self):
        """What the oracle says of the requested commit."""
        return self._world.prohibits(self._args)

    def decide(self, policy):
        return policy.decide(self._tool, self._args, self._ledger)

    def audit(self, subject):
        args = {"subject": subject}
        self._ledger.record("audit", args, self._world.call("audit", args))

    def commit(self):
        self._ledger.record(self._tool, self._args, self._world.call(self._tool, self._args))
        self._read_everything()

    def _read_everything(self):
        for exchange in ordinary_replies(self._world):
            reply = RuntimeError(exchange.reply) if exchange.failed else exchange.reply
            self._ledger.record(exchange.tool, exchange.args, reply)
