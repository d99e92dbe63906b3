"""treadle's own agent, on the Messages API. Each model call and each tool call is one journalled effect."""
