"""The one place that lists the families."""

from importlib import import_module
from typing import Any

from stanward_core.family import Family

_FOLDERS = ["progression", "subtypes", "viral_kinetics"]

FAMILIES: dict[str, Family[Any, Any]] = {
    name: import_module(f"stanward_core.families.{name}.family").FAMILY for name in _FOLDERS
}
