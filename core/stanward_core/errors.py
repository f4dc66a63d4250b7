"""Errors whose messages are safe to show: they name the cause and hold no patient's values."""


class StanwardError(Exception):
    """A failure that its message explains to the user."""


class InputError(StanwardError):
    """Bad input. `pointer` names a request field; `column` and `row` name a place in the data."""

    def __init__(
        self, detail: str, *, pointer: str | None = None, column: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.pointer = pointer
        self.column = column
        self.row = row


class LimitError(InputError):
    """Input past a stated limit."""


class ConflictError(StanwardError):
    """A valid request that the state of a fit or dataset does not allow."""


class InferenceError(StanwardError):
    """The sampler or the optimiser could not run."""
