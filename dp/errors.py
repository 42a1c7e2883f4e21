"""Errors whose message is meant for the user: one line with the cause and the remedy."""


class InputError(ValueError):
    """A model, goal, policy or option cannot be used as given."""


class TooLargeError(InputError):
    """The job is past a size limit."""
