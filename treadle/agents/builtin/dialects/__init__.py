"""The APIs that the built-in agent speaks, a file for each."""
