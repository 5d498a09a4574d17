"""One attempt at a call, whatever the host."""
