import io
import json

import polars as pl
import pytest
import xlsxwriter

from tests.service.helpers import COLUMNS, CSV, EXAMPLE, problem, upload


@pytest.mark.parametrize(
    "sending",
    [
        {"content": CSV},
        {"content": CSV, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"files": {"file": ("visits.csv", CSV)}},
        {"files": {"any name": ("visits", CSV)}},
    ],
)
def test_a_file_arrives_raw_or_in_a_form(owner, sending):
    reply = owner.post("/v1/datasets", **sending)
    assert reply.status_code == 201
    dataset = reply.json()
    assert dataset["rows"] == 3
    assert [(column["name"], column["missing"]) for column in dataset["columns"]] == [
        ("patient", 0),
        ("day", 0),
        ("score", 0),
    ]
    assert owner.get(reply.headers["location"]).json() == dataset
    assert owner.get("/v1/datasets").json() == {"items": [dataset], "next": None}


def test_a_sheet_is_chosen_in_the_query_or_the_form(owner):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        pl.DataFrame({"a": [1], "b": [2]}).write_excel(workbook, "first")
        pl.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}).write_excel(workbook, "visits")
    book = file.getvalue()
    assert owner.post("/v1/datasets?sheet=visits", content=book).json()["rows"] == 3
    assert owner.post("/v1/datasets", files={"file": book}, data={"sheet": "visits"}).json()["rows"] == 3
    problem(owner.post("/v1/datasets", files={"file": book}, data={"shet": "visits"}), 422)
    problem(owner.post("/v1/datasets?sheet=absent", content=book), 422)


@pytest.mark.parametrize(
    "sending",
    [
        {"content": b""},
        {"content": bytes(range(256))},
        {"content": b"a,a\n1,2\n"},
        {"files": {"name": (None, "no file")}},
        {"files": [("file", CSV), ("file", CSV)]},
        {"content": CSV, "headers": {"Content-Type": "multipart/form-data"}},
        {"content": CSV, "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
        {"content": CSV, "params": {"name": "a\0"}},
    ],
)
def test_a_bad_upload_is_refused_and_not_kept(owner, sending):
    problem(owner.post("/v1/datasets", **sending), 422)
    assert owner.get("/v1/datasets").json()["items"] == []


def test_a_form_that_is_cut_short_is_refused(owner):
    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    problem(owner.post("/v1/datasets", content=head + CSV, headers=headers), 422)


def test_pages_hold_each_dataset_once_while_others_are_erased(owner):
    made = [upload(owner) for _ in range(5)]
    first = owner.get("/v1/datasets?limit=2").json()
    owner.delete(f"/v1/datasets/{first['items'][-1]['id']}")
    second = owner.get(first["next"]).json()
    third = owner.get(second["next"]).json()
    assert [item["id"] for page in (first, second, third) for item in page["items"]] == made[::-1]
    assert third["next"] is None


def test_a_split_accounts_for_every_row_and_follows_its_seed(owner):
    rows = EXAMPLE.fit["data"]["rows"]
    whole = upload(owner, json.dumps(rows))
    request = {"patient": COLUMNS["patient"], "time": COLUMNS["time"], "seed": 3}
    first, again = (owner.post(f"/v1/datasets/{whole}/splits", json=request) for _ in range(2))
    assert first.status_code == 201
    sizes = {name: part["rows"] for name, part in first.json().items()}
    assert set(sizes) == {"train", "later", "new"}
    assert sum(sizes.values()) == len(rows)
    assert sizes == {name: part["rows"] for name, part in again.json().items()}
    assert {part["parent"] for part in first.json().values()} == {whole}
    assert problem(owner.post(f"/v1/datasets/{whole}/splits", json={"patient": "absent"}), 422)["column"]


def test_a_repeated_split_gets_the_first_ones_parts(owner):
    path = f"/v1/datasets/{upload(owner, json.dumps(EXAMPLE.fit['data']['rows']))}/splits"
    request, key = {"patient": COLUMNS["patient"], "time": COLUMNS["time"]}, {"Idempotency-Key": "once"}
    first, again = (owner.post(path, json=request, headers=key).raise_for_status().json() for _ in range(2))
    assert again == first
    problem(owner.post(path, json=request | {"seed": 2}, headers=key), 422)
    assert len(owner.get("/v1/datasets?source=split").json()["items"]) == len(first) == 3
