"""Letting a client finish sending a body that has already been refused.

Many clients read nothing until they have sent it all. If the connection closed first, they would see a
broken pipe in place of the 401 or the 413.
"""

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LINGER_SECONDS = 30


class Lingering:
    """The reply goes out at once. Only its end waits, while the rest of the body is read and dropped."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        is_sending, is_held = True, False

        async def receive_noted() -> Message:
            nonlocal is_sending
            message = await receive()
            is_sending = message.get("more_body", False)
            return message

        async def send_held(message: Message) -> None:
            nonlocal is_held
            is_held = is_sending and message["type"] == "http.response.body"
            await send({**message, "more_body": True} if is_held else message)

        await self._app(scope, receive_noted, send_held)
        if is_held:
            with anyio.move_on_after(LINGER_SECONDS):
                while is_sending:
                    await receive_noted()
            await send({"type": "http.response.body"})
