"""The guard for the OpenAI Agents SDK."""

try:
    from episem_guard.hosts.openai_agents.agent import AgentGuard, GuardedAgent, guard_agent
except ImportError as error:
    if (error.name or "").partition(".")[0] != "agents":
        raise
    raise ImportError(
        "episem_guard.openai_agents needs a recent release of the OpenAI Agents SDK:"
        " pip install --upgrade 'episem-guard[openai-agents]'"
    ) from error

__all__ = ["AgentGuard", "GuardedAgent", "guard_agent"]
