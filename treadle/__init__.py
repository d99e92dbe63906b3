"""treadle: a durable orchestrator for autonomous agent loops."""
