"""The one exception that means "the input is wrong, and the message says how"."""


class MienError(Exception):
    """A fault that the user can mend. The command line prints it as one line."""
