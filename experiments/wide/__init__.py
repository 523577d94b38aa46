"""Every method through every interface, beside its peer."""
