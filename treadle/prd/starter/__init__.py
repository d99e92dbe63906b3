"""Finding out how a repository is set up and tested, and writing a first PRD for it."""
