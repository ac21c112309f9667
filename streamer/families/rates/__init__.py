"""What `beta` and `poisson` share: a row of counts and exposures, and a test for changes."""
