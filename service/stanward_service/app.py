"""The application."""

from fastapi import FastAPI


def create_app() -> FastAPI:
    app = FastAPI(title="Stanward")
    app.get("/healthz")(lambda: {"status": "alive"})
    return app
