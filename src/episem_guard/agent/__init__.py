"""The middleware and its state machine: the only part of the guard that knows LangChain."""
