"""The OpenAPI document and its page.

Routes read their own bodies, so that limits apply first and parsing stays off the event loop. FastAPI
therefore does not see the bodies' schemas, and they are added here.
"""

import json
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from stanward_core.families.registry import FAMILIES
from stanward_core.requests import EvaluationRequest, FitRequest, PredictionRequest
from stanward_service.problems import MEDIA_TYPE, Problem
from stanward_service.replies import FamilyExample

_REFERENCE = "#/components/schemas/{model}"
_PAGE_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_bodies: dict[str, type[BaseModel]] = {}

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}},
    }
}


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    _bodies[model.__name__] = model
    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"title": model.__name__}}},
        }
    }


@cache
def examples() -> dict[str, FamilyExample]:
    """By family."""
    studies = {name: family.example() for name, family in FAMILIES.items()}
    return {
        name: FamilyExample(
            fit={
                "name": f"simulated {name}",
                "model": study.model,
                "sampler": {"seed": 1},
                "data": {"rows": json.loads(study.rows.write_json())},
            },
            prediction=study.prediction,
        )
        for name, study in studies.items()
    }


def add_docs(app: FastAPI) -> None:
    """Serves /openapi.json, and /docs with nothing from other hosts."""

    @cache
    def document() -> dict[str, Any]:
        return _complete(FastAPI.openapi(app))

    @app.get("/openapi.json", include_in_schema=False)
    def get_document() -> dict[str, Any]:
        return document()

    @app.get("/docs", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        page = get_swagger_ui_html(
            openapi_url="openapi.json",
            title="Stanward API",
            swagger_js_url="docs/assets/swagger-ui-bundle.js",
            swagger_css_url="docs/assets/swagger-ui.css",
            swagger_favicon_url="docs/assets/favicon-32x32.png",
            swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        )
        page.headers["Content-Security-Policy"] = _PAGE_POLICY
        return page

    app.mount("/docs/assets", StaticFiles(packages=[("fastapi_swagger", "resources")]))


def _complete(document: dict[str, Any]) -> dict[str, Any]:
    mode: JsonSchemaMode = "validation"
    models: list[type[BaseModel]] = [*_bodies.values(), Problem]
    references, definitions = models_json_schema([(model, mode) for model in models], ref_template=_REFERENCE)
    schemas = document["components"]["schemas"] | definitions["$defs"]
    document["components"] = {
        "schemas": {name: schemas[name] for name in sorted(schemas) if not name.endswith("ValidationError")},
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    error = {
        "description": "A problem document",
        "content": {MEDIA_TYPE: {"schema": references[Problem, mode]}},
    }
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": error, "503": error}
            if path.startswith("/v1"):
                operation["security"] = [{"key": []}]
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                model = _bodies[body["schema"]["title"]]
                body["schema"] = references[model, mode]
                if bodies := _example_bodies().get(model):
                    body["examples"] = {name: {"value": value} for name, value in bodies.items()}
    return document


def _example_bodies() -> dict[type[BaseModel], dict[str, Any]]:
    return {
        FitRequest: {name: example.fit for name, example in examples().items()},
        PredictionRequest: {name: example.prediction for name, example in examples().items()},
        EvaluationRequest: {"training data": {}},
    }
