"""A first policy, written from the signatures of tools."""
