"""How a mistake in a file is reported."""


class PolicyError(ValueError):
    """A policy cannot be used. `file` and `line` say where, and `cause` why.

    Example:
        ```python
        try:
            policy = Policy.load("payments.yaml")
        except PolicyError as error:
            print(error.file, error.line, error.cause)
        ```
    """

    def __init__(self, cause: str, file: str = "<policy>", line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f':{self.line}'}: {self.cause}"
