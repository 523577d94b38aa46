"""Methods that track a drifting mixing matrix, and say how sure they are."""
