"""Pure decisions and the values they pass. Nothing here touches Temporal, a clock, a file or a network."""
