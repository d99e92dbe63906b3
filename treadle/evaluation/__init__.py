"""`treadle eval`: measuring agents on tasks from a repository's own history."""
