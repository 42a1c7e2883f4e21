"""Running learners: one alone, or many side by side for a comparison or a scoreboard."""
