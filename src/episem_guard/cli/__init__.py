"""The `episem-guard` command: one thin module for each subcommand."""
