"""The web page. It holds no data, so it needs no key: it asks for one, and calls the public API with it."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

STATIC = Path(__file__).parent / "static"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Trusted Types make the browser refuse innerHTML and its kin, so users' text cannot become markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_FILES = {path.name: path for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES}

router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> Response:
    return static("index.html")


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "The page has no such file.")
    path = _FILES[name]
    headers = {"Content-Security-Policy": POLICY}
    return Response(path.read_bytes(), headers=headers, media_type=MEDIA_TYPES[path.suffix])
