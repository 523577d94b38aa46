"""The tables and figures of chapters 4 to 6 of the thesis."""
