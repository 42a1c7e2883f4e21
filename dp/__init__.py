"""The exact side: models, risk measures, Bellman operators, the occupation LP and exact evaluation."""
