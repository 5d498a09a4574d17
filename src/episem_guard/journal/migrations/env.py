"""Run by Alembic, inside the transaction of `upgrade`."""

from alembic import context

# Importing the module, as a tool that walks the package would, migrates nothing.
if hasattr(context, "config"):
    # The database may be shared with an application that has its own `alembic_version`.
    context.configure(context.config.attributes["connection"], version_table="episem_version")
    context.run_migrations()
