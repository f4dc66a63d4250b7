"""The model families, each with its schema and a runnable example."""

from functools import cache

from fastapi import APIRouter, Response

from stanward_core.families.registry import FAMILIES
from stanward_service.caller import Caller
from stanward_service.openapi import examples
from stanward_service.replies import Family, FamilyList

router = APIRouter(prefix="/v1", tags=["families"])


@router.get("/families", response_model=FamilyList)
async def list_families(caller: Caller) -> Response:
    return Response(await caller.runtime.light.run(_document), media_type="application/json")


@cache
def _document() -> str:
    families = [
        Family(
            name=name,
            summary=family.summary,
            assumptions=list(family.assumptions),
            json_schema=family.model_type.model_json_schema(),
            methods=list(family.methods),
            tables=dict(family.tables),
            plots=list(family.plots),
            example=examples()[name],
        )
        for name, family in FAMILIES.items()
    ]
    return FamilyList(families=families).model_dump_json(by_alias=True)
