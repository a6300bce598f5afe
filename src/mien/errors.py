"""How Mien tells a user that something is wrong with their input."""


class MienError(Exception):
    """A fault that the user can mend. The command line prints it as one line."""


class MienWarning(UserWarning):
    """The work goes on, but the user should know. The command line prints it as a note."""


def first_line(error: BaseException) -> str:
    """Of a library's error, whose further lines are advice for programmers."""
    return str(error).strip().partition("\n")[0]
