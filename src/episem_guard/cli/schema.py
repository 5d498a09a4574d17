"""`episem-guard schema`."""

import json

import typer


def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    from episem_guard.policy.spec import PolicySpec

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    generated = dialect | PolicySpec.model_json_schema() | {"title": "episem-guard policy"}
    typer.echo(json.dumps(generated, indent=2))
