"""The plots that belong to no family. Their modules load matplotlib, so each waits for its first use."""

from importlib import import_module

from stanward_core.family import Plot


def _deferred(module: str, name: str) -> Plot:
    return lambda source: getattr(import_module(f"stanward_core.plots.{module}"), name)(source)


PLOTS: dict[str, Plot] = {
    "forest": _deferred("forest", "forest"),
    "trace": _deferred("chains", "trace"),
    "rank": _deferred("chains", "rank"),
    "calibration": _deferred("calibration", "calibration"),
}
