"""The exceptions of the library."""


class Error(Exception):
    """A failure of the library. It comes before any result is written."""


class InvalidArgumentError(Error, ValueError):
    """The request is wrong. The message names the argument and the rule."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but this library or machine cannot serve it."""


class OutOfMemoryError(Error, MemoryError):
    """There is no memory for packed weights, a workspace or a kernel."""


# Tracebacks and pickles then name them as programs do.
for _error in Error, InvalidArgumentError, UnsupportedError, OutOfMemoryError:
    _error.__module__ = "lanewise"
