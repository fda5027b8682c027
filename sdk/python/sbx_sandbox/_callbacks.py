# SPDX-License-Identifier: MIT
"""The server's requests to this program: calls of host tools, and questions."""
from __future__ import annotations

import asyncio
import inspect
import itertools
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Union
from weakref import WeakValueDictionary

from ._errors import InvalidError, NotFoundError, SbxError
from ._transport import encode
from ._types import Answer, Json, Question, record

SERVER = "host"
Tools = Union[Mapping[str, Callable[..., object]], Iterable[Callable[..., object]]]
Ask = Callable[[Question], Union[Answer, None, Awaitable[Union[Answer, None]]]]
log = logging.getLogger("sbx_sandbox")


class Owner:
    """What one sandbox and its forks may call. LOOP runs the coroutines among them."""

    def __init__(
        self, tools: Tools, ask: Ask | None, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        named = tools.items() if isinstance(tools, Mapping) else ((f.__name__, f) for f in tools)
        self.tools: dict[str, Callable[..., object]] = dict(named)
        self.ask, self.loop = ask, loop


class Callbacks:
    """Serves each request on a thread of its own. The server limits how many there are."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._numbers = itertools.count(1)
        self._owners: WeakValueDictionary[int, Owner] = WeakValueDictionary()
        self._running: dict[int, Future[Any]] = {}

    def add(self, owner: Owner) -> int:
        """It is served for as long as a sandbox refers to it."""
        number = next(self._numbers)
        self._owners[number] = owner
        return number

    def serve(self, request: int, method: str, params: Json) -> None:
        threading.Thread(target=self._serve, args=(request, method, params), daemon=True).start()

    def cancel(self, request: int) -> None:
        if future := self._running.get(request):
            future.cancel()

    def cancel_all(self) -> None:
        for request in self._running.copy():
            self.cancel(request)

    def _settle(self, request: int, owner: Owner, outcome: object) -> object:
        if not inspect.isawaitable(outcome):
            return outcome

        async def await_it(awaitable: Awaitable[object]) -> object:
            return await awaitable

        if not owner.loop:
            return asyncio.run(await_it(outcome))
        self._running[request] = asyncio.run_coroutine_threadsafe(await_it(outcome), owner.loop)
        try:
            return self._running[request].result()
        finally:
            del self._running[request]

    def _use_tool(self, request: int, owner: Owner, params: Json) -> object:
        if "tool" not in params and "resource" not in params:
            listed = owner.tools.items()
            return {
                "tools": [{"name": n, "description": inspect.getdoc(f) or ""} for n, f in listed]
            }
        function = owner.tools.get(params.get("tool", ""))
        if not function:
            raise NotFoundError("there is no such tool")
        try:
            inspect.signature(function).bind(**params["arguments"])
        except TypeError as cause:
            raise InvalidError(str(cause)) from None
        except ValueError:
            pass  # Some built-in functions have no signature.
        return self._settle(request, owner, function(**params["arguments"]))

    def _answer(self, request: int, method: str, params: Json) -> object:
        owner = self._owners.get(params["owner"]) or Owner((), None, None)
        if method == "tool":
            return {"json": encode(self._use_tool(request, owner, params))}
        if method != "question" or not owner.ask:
            return None
        answer = self._settle(request, owner, owner.ask(record(Question, params)))
        if answer not in ("no", "once", "sandbox", "always", None):
            raise ValueError(f"{answer!r} is no answer")
        return answer

    def _serve(self, request: int, method: str, params: Json) -> None:
        try:
            self._send({"id": request, "result": self._answer(request, method, params)})
            return
        except CancelledError:
            return
        except SbxError as error:
            failure = {"code": error.code, "message": error.message[:1000]}
        except BaseException as error:
            # Its text may hold the host's secrets, so the sandbox gets only its type.
            log.exception("the function for a %s failed", method)
            failure = {"code": "io", "message": f"the tool raised {type(error).__name__}"}
        self._send({"id": request, "result": failure if method == "tool" else "no"})
