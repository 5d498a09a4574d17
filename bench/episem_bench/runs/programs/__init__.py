"""`--command`: an agent that is a program, and reaches a rollout's tools through MCP."""
