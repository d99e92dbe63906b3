"""The PRD: its schema, its loader and the task files it can name."""
