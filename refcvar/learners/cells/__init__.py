"""`fitted-q`: our learner for real observations, and for discrete ones that are too many for the tables."""
