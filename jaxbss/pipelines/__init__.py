"""From a checked request to sources: one pipeline for each kind of mixing."""
