import json
import os
import random
import re
from copy import deepcopy
from functools import reduce
from itertools import product
from operator import getitem

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from stanward_core.families.registry import FAMILIES
from tests.service.helpers import EXAMPLE, queue_fit, upload

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EXAMPLES = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 8))
ODD_VALUES = [None, True, 0, -1, 1e-300, 1e300, 10**400, float("inf"), float("nan"), "", "x", "\0", [], {}]


@pytest.fixture(scope="module")
def document(api):
    return api.get("/openapi.json").json()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_example_is_accepted(owner, document, family):
    example = document["paths"]["/v1/fits"]["post"]["requestBody"]["content"]["application/json"]["examples"]
    reply = owner.post("/v1/fits", json=example[family]["value"])
    assert (reply.status_code, reply.json().get("family")) == (202, family), reply.text
    kept = reply.json()["request"]
    assert owner.post("/v1/fits", json=kept).json()["request"] == kept
    (listed,) = [each for each in owner.get("/v1/families").json()["families"] if each["name"] == family]
    assert listed["example"]["fit"] == example[family]["value"]
    assert "columns" in listed["schema"]["properties"]


def test_the_docs_page_loads_only_from_this_host(api):
    links = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(links) == 3
    assert all(link.startswith("docs/") and api.get(f"/{link}").status_code == 200 for link in links)


def test_real_results_fit_the_schema(api, document, fit, prediction):
    poll = schemathesis.openapi.from_dict(document)["/v1/jobs/{id}"]["GET"]
    for job in (fit, prediction):
        poll.validate_response(api.get(f"/v1/jobs/{job['id']}"))


def test_generated_requests_get_no_5xx_and_no_reply_outside_the_schema(idle, owner, card, document):
    for result in schemathesis.openapi.from_dict(document).get_all_operations():
        # Made afresh for each route, since one of them erases.
        fit_id = owner.post("/v1/fits/imports", json=card).json()["id"]
        forecast = owner.post(f"/v1/fits/{fit_id}/predictions", json=EXAMPLE.prediction).json()
        operation = result.ok()
        ids = (
            [upload(owner)]
            if "datasets" in operation.path
            else [fit_id, forecast["id"], queue_fit(owner)["id"]]
        )
        if operation.path != "/readyz":  # It rightly answers 503 here, where there are no workers.
            try_generated(operation, idle.url, owner.headers["authorization"], ids)


def test_a_real_request_with_one_odd_value_gets_no_5xx(owner, card, imported):
    """Generated bodies seldom pass the schema, so these reach the checks behind it."""
    kept = queue_fit(owner)["request"]
    path = f"/v1/fits/{imported}/predictions"
    statuses = set()
    for route, body in {"/v1/fits": kept, "/v1/fits/imports": card, path: EXAMPLE.prediction}.items():
        for place, changed in with_odd_values(body, 5 * EXAMPLES):
            reply = owner.post(route, content=json.dumps(changed))
            assert reply.status_code < 500, (route, place)
            statuses.add(reply.status_code)
    assert {201, 202, 422} <= statuses


def with_odd_values(document, count):
    cases = list(product(places_in(document), ODD_VALUES))
    for place, value in random.Random(0).sample(cases, min(count, len(cases))):
        changed = deepcopy(document)
        reduce(getitem, place[:-1], changed)[place[-1]] = value
        yield (place, value), changed


def places_in(document):
    inner = document.items() if isinstance(document, dict) else enumerate(document[:2])
    for key, value in inner:
        yield (key,)
        if isinstance(value, dict | list):
            yield from ((key, *rest) for rest in places_in(value))


def try_generated(operation, url, authorization, ids):
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @given(cases, st.sampled_from([*ids, None]))
    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    def run(case, real_id):
        if real_id and "id" in (case.path_parameters or {}):
            case.path_parameters["id"] = real_id
        case.call_and_validate(
            url, headers={"Authorization": authorization, "Prefer": "wait=0"}, checks=CHECKS
        )

    run()
