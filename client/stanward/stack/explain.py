"""Messages for the failures that an operator can mend."""

from pydantic import ValidationError
from sqlalchemy.exc import ArgumentError, OperationalError

from stanward_core.errors import StanwardError


def explain(error: Exception) -> str | None:
    if isinstance(error, ValidationError) and error.title == "Settings":
        return " ".join(f"STANWARD_{str(one['loc'][0]).upper()}: {one['msg']}." for one in error.errors())
    if isinstance(error, OperationalError):
        return f"Cannot use Postgres: {str(error.orig).splitlines()[0]}"
    if isinstance(error, ArgumentError):
        return "STANWARD_DATABASE_URL must have the form postgresql://user:password@host/database."
    return str(error) if isinstance(error, StanwardError | OSError) else None
