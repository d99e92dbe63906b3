"""What a command may read, write and reach, and how each level of sandbox is told so."""
