"""Arrays, exact numbers and compiled loops. Nothing here knows of models."""
