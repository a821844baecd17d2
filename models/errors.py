"""The one error that is shown to users as it is."""


class InputError(Exception):
    """Something a user supplied can't be used. The message names the cause and, where there is one, the fix."""
