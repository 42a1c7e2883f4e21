"""Results as text, tables, JSON, CSV and figures."""
