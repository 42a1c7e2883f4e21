"""Other ways to solve a chance goal. Each `prepare` does the untimed work and returns the call to time."""
