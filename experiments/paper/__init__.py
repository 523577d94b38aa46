"""The figures of the NGA-LP paper, and the comparison with a peer."""
