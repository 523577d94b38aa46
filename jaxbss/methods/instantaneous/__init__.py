"""Methods that fit one real matrix, for mixtures without delays."""
