"""What is still to come under a given policy, from any augmented state: its mean and its law."""
