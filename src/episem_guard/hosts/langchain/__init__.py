"""The guard as LangChain middleware."""
