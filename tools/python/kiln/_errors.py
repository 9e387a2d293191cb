"""What kiln raises. Wrong arguments raise TypeError or ValueError instead."""


class Error(Exception):
    """The base of the others."""


class CompilerNotFoundError(Error):
    """There is no compiler to run."""


class CompileError(Error):
    """The compiler refused the model or an option."""


class LoadError(Error):
    """A file is not a library that kiln compiled, or cannot run here."""


class CallError(Error):
    """The runtime failed. `status` is its number in kiln/runtime.h."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])
