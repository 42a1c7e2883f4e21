"""What learners see of a problem: reset and step."""
