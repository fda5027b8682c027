# SPDX-License-Identifier: MIT
"""Runs cells in one namespace. stdin is a socket: a line of JSON comes for each, and one goes."""

from __future__ import annotations

import ast
import base64
import io
import json
import linecache
import os
import signal
import sys
import traceback
from types import CodeType, CoroutineType, FrameType, ModuleType
from typing import Any

TEXT_MAX = 1 << 20
IMAGES_MAX, IMAGE_BYTES_MAX = 64, 16 << 20
SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}
AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

images: list[dict[str, str]] = []


def add_image(data: object) -> bool:
    if not isinstance(data, bytes):
        return False
    kinds = [kind for start, kind in SIGNATURES.items() if data.startswith(start)]
    if not kinds:
        return False
    taken = sum(len(image["data"]) * 3 // 4 for image in images)
    if len(images) < IMAGES_MAX and taken + len(data) <= IMAGE_BYTES_MAX:
        images.append({"type": kinds[0], "data": base64.b64encode(data).decode()})
    else:
        print("sbx: an image is left out: a cell may show 64, of 16 MiB in all", file=sys.stderr)
    return True


def add_figure(figure: Any) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    add_image(picture.getvalue())
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)


def show_figures(*_: object, **__: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot:
        for number in pyplot.get_fignums():
            add_figure(pyplot.figure(number))


def show_image(value: object) -> bool:
    if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        add_figure(value)
        return True
    for name in ("_repr_png_", "_repr_jpeg_"):
        if hasattr(type(value), name) and add_image(getattr(value, name)()):
            return True
    return add_image(value)


def display(*values: object) -> None:
    """Adds each image to the result, and prints anything else."""
    for value in values:
        if not show_image(value):
            print(repr(value))


class PlotHook:
    """Makes pyplot.show() add to the result. MPLBACKEND would reach child processes too."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "matplotlib.pyplot" and "sbx_plots" not in sys.modules:
            backend = sys.modules["sbx_plots"] = ModuleType("sbx_plots")
            agg = __import__("matplotlib.backends.backend_agg", fromlist=["*"])
            vars(backend).update(FigureCanvas=agg.FigureCanvasAgg, show=show_figures)
            sys.modules["matplotlib"].rcParams["backend"] = "module://sbx_plots"


def shorten(text: str) -> str:
    text = text.replace("\0", "\\0")
    return text if len(text) <= TEXT_MAX else text[:TEXT_MAX] + "\n[the rest is left out]"


def describe(error: BaseException) -> dict[str, str]:
    trace = error.__traceback__
    while trace and not trace.tb_frame.f_code.co_filename.startswith("<cell "):
        trace = trace.tb_next
    report = traceback.TracebackException(type(error), error, trace)
    report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
    return {
        "name": type(error).__name__,
        "message": shorten(str(report)),
        "traceback": shorten("".join(report.format())),
    }


class Interpreter:
    def __init__(self) -> None:
        self.main = sys.modules["__main__"] = ModuleType("__main__")
        vars(self.main).update(sbx=sys.modules["sbx"], display=display)
        self.count = 0
        self.busy = False
        self.loop: Any = None

    def on_interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.busy:
            raise KeyboardInterrupt

    def evaluate(self, code: CodeType) -> object:
        value = eval(code, vars(self.main))
        if not isinstance(value, CoroutineType) or value.cr_code is not code:
            return value
        import asyncio

        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(value)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def execute(self, source: str) -> object:
        name = f"<cell {self.count}>"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        tree = compile(source, name, "exec", ast.PyCF_ONLY_AST | AWAIT, True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        codes = [compile(tree, name, "exec", AWAIT, True)]
        if last:
            codes.append(compile(ast.Expression(last.value), name, "eval", AWAIT, True))
        return [self.evaluate(code) for code in codes][-1]

    def run(self, request: dict[str, Any], socket: int) -> dict[str, Any]:
        report: dict[str, Any] = {"images": images}
        self.count += 1
        images.clear()
        try:
            try:
                self.busy = True
                os.write(socket, b" ")
                os.environ.update(pair.split("=", 1) for pair in request["env"])
                if "cwd" in request:
                    os.chdir(request["cwd"])
                value = self.execute(request["code"])
                if value is not None and not show_image(value):
                    report["value"] = shorten(repr(value))
                show_figures()
            finally:
                self.busy = False
        except SystemExit:
            raise
        except BaseException as error:
            report["exception"] = describe(error)
        return report


def serve() -> None:
    requests, reports = open(os.dup(0), "rb"), open(os.dup(0), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    streams: list[Any] = [sys.stdout, sys.stderr]
    streams[0].reconfigure(line_buffering=True)
    interpreter, pid = Interpreter(), os.getpid()
    signal.signal(signal.SIGINT, interpreter.on_interrupt)
    hook: Any = PlotHook()
    sys.meta_path.insert(0, hook)
    for line in requests:
        report = interpreter.run(json.loads(line), reports.fileno())
        for stream in streams:
            if not stream.closed:
                stream.flush()
        if os.getpid() != pid:  # The cell has forked.
            os._exit(0)
        reports.write(json.dumps(report).encode() + b"\n")
        reports.flush()


serve()
