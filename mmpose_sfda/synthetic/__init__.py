"""One seeded generator of articulated figures, for the demos and the tests."""
