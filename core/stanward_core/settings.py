"""Settings of a deployment, read from STANWARD_* environment variables."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STANWARD_")

    database_url: str = ""
    redis_url: str = ""
    cache: Path = Field(default_factory=lambda: Path.home() / ".cache" / "stanward")
    """Installed programs and compiled models. It holds no data and is safe to delete."""
    cmdstan: Path | None = None
    """A built CmdStan to use in place of the one from conda-forge."""
