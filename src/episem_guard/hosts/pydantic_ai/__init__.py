"""The guard as a capability of a Pydantic AI agent."""
