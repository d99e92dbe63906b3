"""What no snapshot may hold, and so no commit or ref: `screen` goes by names and sizes, `contents` reads."""
