"""The runs of a comparison: choosing their settings, running them side by side, and keeping their records."""
