"""Tables of repeated measurements: who, and when."""

from stanward_core.visits.reading import read_visits
from stanward_core.visits.schema import VisitColumns, VisitModel
from stanward_core.visits.visits import Visits

__all__ = ["VisitColumns", "VisitModel", "Visits", "read_visits"]
