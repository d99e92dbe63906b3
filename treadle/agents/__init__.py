"""The agents, and the gateway that meters the outside ones."""
