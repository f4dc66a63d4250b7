"""Settings of a deployment, read from STANWARD_* environment variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STANWARD_", env_ignore_empty=True)

    database_url: str = Field("", repr=False)
    """Such as postgresql://user:password@host/stanward."""
    redis_url: str = Field("", repr=False)
    """redis://, rediss:// or unix://."""
    allowed_hosts: Annotated[list[str], NoDecode] = []
    """Names and addresses that clients use for the API, besides loopback's. Comma-separated."""
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    job_seconds: PositiveFloat = 6 * 3600
    job_memory_mb: PositiveInt | None = None
    """The default is half of the memory of the worker's machine or container."""
    job_attempts: PositiveInt = 3
    """How often a job may lose its worker before it fails."""
    lease_seconds: float = Field(30, ge=2)
    """How long a worker may be silent before its job is given to another."""
    cores: PositiveInt | None = None
    """The default is what CPU affinity and the container's quota allow."""
    scratch: Path | None = None
    """Where running jobs keep files. The default is in the system's temporary folder."""

    cache: Path = Field(default_factory=lambda: Path.home() / ".cache" / "stanward")
    """Installed programs and compiled models. It holds no data and is safe to delete."""
    cmdstan: Path | None = None
    """A built CmdStan to use in place of the one from conda-forge."""
    postgres: Path | None = None
    """The `postgres` program that `stanward up` runs."""
    redis_server: Path | None = None
    """The `redis-server` program that `stanward up` runs."""

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split(cls, hosts: object) -> object:
        return hosts.lower().replace(",", " ").split() if isinstance(hosts, str) else hosts

    def environment(self) -> dict[str, str]:
        """The variables that give another process these settings."""
        return {
            f"STANWARD_{name.upper()}": ",".join(value) if isinstance(value, list) else str(value)
            for name, value in self.model_dump(exclude_none=True).items()
        }
