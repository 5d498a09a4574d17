"""The guard around an agent of the OpenAI Agents SDK."""
