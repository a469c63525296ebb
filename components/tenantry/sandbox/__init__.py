"""Local control planes and the Pulumi toolchain."""
