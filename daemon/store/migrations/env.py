"""Alembic's entry point. `liverd.daemon.store.migrate` supplies the connection and owns the transaction."""

from alembic import context

from liverd.daemon.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
