"""The places where an agent can run: each hands its calls to the guard."""
