"""Small work never waits behind large work."""

import polars as pl
import pytest

from stanward_core.tables import to_parquet
from tests.core.tables.writers import workbook
from tests.service.helpers import CSV, upload


@pytest.fixture
def heavy_work(idle, monkeypatch):
    done, run = [], idle.runtime.heavy.run
    monkeypatch.setattr(idle.runtime.heavy, "run", lambda *work: done.append(work) or run(*work))
    return done


@pytest.mark.parametrize(
    ("content", "is_heavy"),
    [
        (CSV, False),
        (to_parquet(pl.read_csv(CSV)), False),
        (CSV + b"B,30,41\n" * 10_000, True),
        (to_parquet(pl.DataFrame({"day": [0] * 100_000})), True),
        (workbook(data=[["a", "b"], [1, 2]]), True),
    ],
    ids=["small CSV", "small Parquet", "large CSV", "packed Parquet", "workbook"],
)
def test_an_upload_is_weighed_by_what_it_unpacks_to(owner, heavy_work, content, is_heavy):
    upload(owner, content)
    assert len(heavy_work) == is_heavy


def test_a_comparison_loads_its_fits_among_the_large_work(owner, card, heavy_work):
    fits = [owner.post("/v1/fits/imports", json=card).json()["id"] for _ in range(2)]
    heavy_work.clear()
    owner.post("/v1/comparisons", json={"fits": fits})
    assert len(heavy_work) == 1
