"""The error that commands report in one line, without a traceback."""


class InputError(ValueError):
    """Something the user can put right. The message names the file or flag, the cause and the remedy."""
