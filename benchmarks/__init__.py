"""Times veridet beside other verifiers. See README.md."""
