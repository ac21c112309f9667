"""A Bayesian posterior for every key of an event stream."""
