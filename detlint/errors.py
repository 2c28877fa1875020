"""Failures that are the user's to mend."""


class DetlintError(Exception):
    """Bad usage, configuration or input. The command prints the message and exits 2."""


class SourceError(Exception):
    """One file cannot be read or parsed. It becomes DET001, and the run goes on."""

    def __init__(self, cause: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause, line, column)
        self.cause = cause
        self.line = line
        self.column = column
