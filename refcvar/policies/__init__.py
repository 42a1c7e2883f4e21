"""Policies as users have them: functions, tables and files."""
