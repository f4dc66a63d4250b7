import json

import pytest

from stanward_core import operations
from tests.service.helpers import COLUMNS, EXAMPLE, problem

MODEL = EXAMPLE.fit["model"]


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"model": MODEL | {"family": "SECRET"}}, "/model/family"),
        ({"model": {"columns": COLUMNS}}, "/model/family"),
        ({"model": {"family": "progression"}}, "/model/columns"),
        ({"model": MODEL | {"columns": COLUMNS | {"time": ["SECRET"]}}}, "/model/columns/time"),
        ({"model": MODEL | {"a/b~": "SECRET"}}, "/model/a~1b~0"),
        (
            {"model": MODEL | {"covariates": [{"column": "x", "transform": "SECRET"}]}},
            "/model/covariates/0/transform",
        ),
        ({"sampler": {"chains": "SECRET"}}, "/sampler/chains"),
        ({"sampler": {"adapt_delta": float("nan")}}, "/sampler/adapt_delta"),
        ({"data": {"rows": ["SECRET"]}}, "/data/rows/0"),
        ({"data": {}}, "/data"),
        ({"name": "SECRET\0"}, "/name"),
    ],
)
def test_a_bad_field_is_pointed_at_and_not_echoed(owner, changes, pointer):
    reply = owner.post("/v1/fits", content=json.dumps(EXAMPLE.fit | changes))
    assert [error["pointer"] for error in problem(reply, 422)["errors"]] == [pointer]
    assert "SECRET" not in reply.text


def test_bad_data_is_named_by_column_and_row_and_not_kept(owner):
    rows = [dict(row) for row in EXAMPLE.fit["data"]["rows"]]
    rows[4][COLUMNS["outcome"]] = "SECRET"
    reply = owner.post("/v1/fits", json=EXAMPLE.fit | {"data": {"rows": rows}})
    document = problem(reply, 422)
    assert (document["column"], document["row"]) == (COLUMNS["outcome"], 5)
    assert "SECRET" not in reply.text
    assert owner.get("/v1/datasets").json()["items"] == owner.get("/v1/jobs").json()["items"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "/data: Field required"),
        (b"[]", "JSON object"),
        (b'{"SECRET": ', "not JSON"),
        (b'{} {"SECRET": 1}', "not JSON"),
        (b'{"name": "\xff"}', "UTF-8"),
        (rb'{"name": "\ud800"}', "UTF-8"),
        (rb'{"\udc00": 1}', "UTF-8"),
        (b'{"a": 1, "name": "a", "name": "b", "b": 2}', "two fields named 'name'"),
        (b'{"name": ' + b"1" * 5000 + b"}", "digits"),
    ],
    ids=range(9),
)
def test_a_body_that_is_not_a_request_says_why(owner, body, cause):
    reply = owner.post("/v1/fits", content=body)
    assert cause in problem(reply, 422)["detail"]
    assert "SECRET" not in reply.text


@pytest.mark.parametrize("text", ["007", "😀", "\\", '"]]' + "[" * 99, "'; --", "%s :name"])
def test_any_text_can_be_a_patients_id(owner, imported, text):
    rows = [row | {COLUMNS["patient"]: text} for row in EXAMPLE.prediction["data"]["rows"][:1]]
    body = "\ufeff" + json.dumps(EXAMPLE.prediction | {"data": {"rows": rows}})
    job = owner.post(f"/v1/fits/{imported}/predictions", content=body).raise_for_status().json()
    assert job["result"]["tables"]["predictions"]["rows"][0]["patient"] == text


def test_a_nul_anywhere_in_the_rows_is_refused(owner, imported):
    row = EXAMPLE.prediction["data"]["rows"][0]
    for changed in (row | {COLUMNS["patient"]: "a\0"}, row | {"a\0": 1}):
        problem(owner.post(f"/v1/fits/{imported}/predictions", json={"data": {"rows": [changed]}}), 422)


def test_unknown_paths_methods_and_parameters_are_problems_too(owner):
    problem(owner.get("/v1/absent"), 404)
    problem(owner.get("/absent"), 404)
    problem(owner.get("/v1/jobs/%00"), 404)
    refused = owner.put("/v1/jobs/x")
    problem(refused, 405)
    assert {"GET", "DELETE"} <= set(refused.headers["allow"].split(", "))
    for name, value in {"status": "x", "cursor": "x", "limit": 0, "family": "\0", "fit": "\0"}.items():
        assert problem(owner.get("/v1/jobs", params={name: value}), 422)["errors"][0]["pointer"] == name


def test_a_fault_shows_nothing_of_its_cause(owner, monkeypatch):
    def fail(*_):
        raise ValueError("SECRET")

    monkeypatch.setattr(operations, "check_fit", fail)
    reply = owner.post("/v1/fits", json=EXAMPLE.fit)
    problem(reply, 500)
    assert "SECRET" not in reply.text
    assert reply.headers["x-request-id"]
