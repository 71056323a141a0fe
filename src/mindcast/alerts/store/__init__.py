"""The database that holds the events: SQLite or PostgreSQL, through SQLAlchemy and Alembic."""
