"""Runs a session's Python steps in one namespace, as the interactive prompt would.

Requests are lines of JSON on descriptor 3, and answers go to descriptor 4.
A step's figures and last value go to a file, a line of JSON each.
A request with cell_env is a notebook's cell: its errors go there too, and it has Jupyter's display and `!`.
Images bring their own Python, so this keeps to what 3.6 has.
"""

import ast
import binascii
import builtins
import fcntl
import importlib
import importlib.machinery
import io
import json
import linecache
import os
import re
import signal
import sys
import traceback
import types
import weakref
from typing import Any, Dict, List, MutableMapping, Optional

# These keep within what the recorder accepts.
MAX_FIGURES = 31
MAX_FIGURE_BYTES = 8 << 20
MAX_PIXELS = 2000
MAX_TEXT = 64 << 10
MAX_ITEMS = 50000
MAX_JSON = 1 << 20
MAX_DEPTH = 32
MAX_ROWS = 100
MAX_COLUMNS = 50
MAX_INDEX_COLUMNS = 8
MAX_CELL = 200

# The methods by which a value offers Jupyter other forms of itself.
FORMAT_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}

# Python before 3.8 cannot compile an await outside a function.
ALLOW_AWAIT = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
CO_COROUTINE = 0x80

running = False
event_loop: Any = None


def on_interrupt(signum: int, frame: Any) -> None:
    if running:
        raise KeyboardInterrupt


def out_of_the_way(fd: int) -> int:
    """Moves a descriptor to where steps will not expect theirs, hidden from children."""
    moved = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 200)
    os.close(fd)
    return moved


def attach(name: str, fd: int, pipe: str) -> None:
    opened = os.open(pipe, os.O_WRONLY)
    if opened != fd:
        os.dup2(opened, fd)
        os.close(opened)
    os.set_inheritable(fd, True)
    if getattr(getattr(sys, name), "closed", False):
        open_text(name, fd)


def open_text(name: str, fd: int) -> None:
    stream = io.TextIOWrapper(
        os.fdopen(fd, "wb", closefd=False), "utf-8", "backslashreplace", line_buffering=True
    )
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "\u2026"


def is_a(value: Any, module: str, name: str) -> bool:
    """Is isinstance for a library that the step may never have imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def as_json(value: Any) -> Any:
    """Returns plain data as JSON would hold it, and raises ValueError for anything else, or too much."""
    items, characters = 0, 0

    def convert(item: Any, depth: int) -> Any:
        nonlocal items, characters
        if is_a(item, "numpy", "generic"):
            item = item.item()
        items += 1
        characters += len(item) if isinstance(item, str) else 0
        if items > MAX_ITEMS or characters > MAX_JSON or depth > MAX_DEPTH:
            raise ValueError("too large")
        if item is None or type(item) in (bool, int, float, str):
            return item
        if isinstance(item, (list, tuple)):
            return [convert(each, depth + 1) for each in item]
        if isinstance(item, dict) and all(type(key) is str for key in item):
            return {convert(key, depth): convert(each, depth + 1) for key, each in item.items()}
        raise ValueError("not plain data")

    converted = convert(value, 0)
    if len(json.dumps(converted, allow_nan=False)) > MAX_JSON:
        raise ValueError("too large")
    return converted


def as_table(frame: Any) -> Dict[str, Any]:
    def heading(label: Any) -> str:
        levels = label if isinstance(label, tuple) else [label]
        return clip(" ".join(str(level) for level in levels if level is not None).strip(), MAX_CELL)

    corner = frame.iloc[:MAX_ROWS, :MAX_COLUMNS]
    names = list(corner.index.names)[:MAX_INDEX_COLUMNS]
    columns = [corner.index.get_level_values(i) for i in range(len(names))]
    columns += [corner.iloc[:, i] for i in range(corner.shape[1])]
    rows = [[clip(str(item), MAX_CELL) for item in row] for row in zip(*columns)]
    while len(json.dumps(rows)) > MAX_JSON:
        del rows[len(rows) // 2 :]
    return {
        "columns": [heading(label) for label in names + list(corner.columns)],
        "index_columns": len(names),
        "rows": rows,
        "total_rows": frame.shape[0],
        "total_columns": frame.shape[1],
    }


def formats_of(value: Any) -> Dict[str, Any]:
    """Returns a value's forms by media type."""

    def ask(method: str, *args: Any) -> Any:
        try:
            form = getattr(value, method)(*args)
        except Exception:  # noqa: BLE001 - most values lack most forms
            return None
        return form[0] if isinstance(form, tuple) else form

    formats = {kind: ask(method) for kind, method in FORMAT_METHODS.items()}
    bundle = ask("_repr_mimebundle_", None, None)
    formats.update(bundle if isinstance(bundle, dict) else {})
    if is_a(value, "pandas", "DataFrame") and value.size <= MAX_ITEMS:
        plain = value.astype(object).where(value.notna(), None)
        formats["e2b/data"] = {str(name): column.tolist() for name, column in plain.items()}
    return formats


def chart_of(figure: Any) -> Dict[str, Any]:
    """Returns a figure's data, if the sandbox has E2B's package for that."""
    try:
        return {"e2b/chart": importlib.import_module("e2b_charts").chart_figure_to_dict(figure)}
    except Exception:  # noqa: BLE001 - the picture is enough
        return {}


def as_text(form: Any) -> str:
    if isinstance(form, bytes):
        return binascii.b2a_base64(form, newline=False).decode()
    if isinstance(form, str):
        return form
    return json.dumps(form, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))


class Results:
    """Reports the running step's figures and last value."""

    def __init__(self) -> None:
        self.path, self.pid = "", os.getpid()
        self.figures = self.figure_bytes = 0
        self.full = self.cell = False
        # For each figure, a hash of its last picture.
        self.drawn: MutableMapping[Any, int] = weakref.WeakKeyDictionary()

    def begin(self, path: str) -> None:
        self.path, self.figures, self.figure_bytes, self.full = path, 0, 0, False

    def write(self, result: Dict[str, Any]) -> None:
        if os.getpid() != self.pid:
            return  # a child that the step forked
        with open(self.path, "ab") as file:
            file.write(json.dumps(result).encode() + b"\n")

    def left_out(self, what: str, why: object) -> None:
        print(f"stepwind: {what} was left out of the results: {why}", file=sys.stderr)

    def add_value(self, value: Any, text: str, last: bool = True, formats: Optional[Dict[str, Any]] = None) -> None:
        result: Dict[str, Any] = {"type": "value", "text": clip(text, MAX_TEXT)}
        if self.cell:
            offered = formats_of(value) if formats is None else formats
            forms = {k: as_text(form) for k, form in offered.items() if isinstance(form, (str, bytes, dict, list))}
            result.update(last=last, formats=forms)
            if "image/png" in forms:
                result.update(type="image", png=forms.pop("image/png"))
        try:
            if is_a(value, "pandas", "Series"):
                value = value.to_frame("" if value.name is None else value.name)
            if is_a(value, "pandas", "DataFrame"):
                result.update(type="table", table=as_table(value))
            elif formats is None:
                result["json"] = as_json(value)
        except Exception:  # noqa: BLE001, S110 - its text stands for a value that has no richer form
            pass
        try:
            self.write(result)
        except OSError as error:
            self.left_out("the last value", error)

    def add_figure(self, figure: Any, always: bool) -> None:
        """Adds a picture of the figure: always, or only if it has changed since the last one."""
        if self.full or not (always or figure.stale or figure not in self.drawn):
            return
        try:
            picture = io.BytesIO()
            dpi = min(figure.dpi, MAX_PIXELS / max(figure.get_size_inches()))
            figure.savefig(picture, format="png", dpi=dpi, bbox_inches="tight")
            png = picture.getvalue()
            if always or self.drawn.get(figure) != hash(png):
                self.drawn[figure] = hash(png)
                self.add_png(png, repr(figure), chart_of(figure) if self.cell else {})
        except Exception as error:  # noqa: BLE001 - the step itself did not fail
            self.drawn[figure] = 0
            self.left_out(repr(figure), error)
        figure.stale = False

    def add_png(self, png: bytes, text: str, formats: Dict[str, Any]) -> None:
        self.figures, self.figure_bytes = self.figures + 1, self.figure_bytes + len(png) * 4 // 3
        self.full = self.figures > MAX_FIGURES or self.figure_bytes > MAX_FIGURE_BYTES
        if self.full:
            self.left_out(f"figure {self.figures}, like any after it,", "the step has too many, or they are too large")
        else:
            forms = {kind: as_text(form) for kind, form in formats.items()}
            self.write({"type": "image", "text": text, "png": as_text(png), "formats": forms or None})

    def add_figures(self, always: bool, last_value: Any = None) -> None:
        for figure in open_figures():
            if figure is not last_value:
                self.add_figure(figure, always)
        if is_a(last_value, "matplotlib.figure", "Figure"):
            self.add_figure(last_value, always=True)


results = Results()


def open_figures() -> List[Any]:
    # Not through pyplot, whose way of finding a figure makes it the current one.
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda manager: manager.num)]


def show(*args: Any, **kwargs: Any) -> None:
    """Returns the open figures as results of the step, and closes them."""
    results.add_figures(always=True)
    sys.modules["matplotlib.pyplot"].close("all")


def display_values(*values: Any, raw: bool = False, **options: Any) -> None:
    """Is Jupyter's display: each value becomes a result. A raw one maps media types to its forms."""
    for value in values:
        if not results.cell:
            print(repr(value))
        elif raw:
            results.add_value(None, value.get("text/plain", ""), last=False, formats=value)
        elif is_a(value, "matplotlib.figure", "Figure"):
            results.add_figure(value, always=True)
        else:
            results.add_value(value, repr(value), last=False)


def run_line(command: str) -> None:
    import subprocess  # slow to load

    flush()
    subprocess.call(command, shell=True)


def without_escapes(source: str) -> str:
    """Rewrites a cell that is not plain Python: it may be indented, and have lines such as !ls and %pip."""
    import textwrap

    def rewrite(line: "re.Match[str]") -> str:
        indent, mark, rest = line.groups()
        name = rest.split()[0]
        if mark == "!":
            return f"{indent}__import__('_stepwind').run_line({rest!r})"
        if name == "pip":
            return f"{indent}__import__('_stepwind').run_line({sys.executable + ' -m ' + rest!r})"
        if name == "matplotlib":
            return f"{indent}pass"
        raise SyntaxError(f"%{name} is one of IPython's magics, of which Stepwind has only %pip and %matplotlib")

    try:
        compile(source, "", "exec", ast.PyCF_ONLY_AST | ALLOW_AWAIT, dont_inherit=True)
    except SyntaxError:
        return re.sub(r"(?m)^([ \t]*)([!%])([A-Za-z%./].*)", rewrite, textwrap.dedent(source))
    return source


# What changes in a module when a step imports it.
PATCHES: Dict[str, Any] = {
    "matplotlib.pyplot": lambda module: setattr(module, "show", show),
    "IPython.display": lambda module: setattr(module, "display", display_values),
    "PIL.Image": lambda module: setattr(module.Image, "show", lambda image, *args, **kwargs: display_values(image)),
}


class PatchHook:
    """Applies PATCHES."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in PATCHES:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None:
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                PATCHES[name](module)

            spec.loader.exec_module = exec_module
        return spec


def display(value: Any) -> None:
    """Prints the last value as the prompt would, and reports it after the step's figures."""
    results.add_figures(always=False, last_value=value)
    if results.cell and open_figures():
        sys.modules["matplotlib.pyplot"].close("all")  # as in Jupyter, the next cell draws a new figure
    if value is None:
        return
    text = repr(value)
    if results.cell:
        vars(builtins)["_"] = value
        if is_a(value, "matplotlib.figure", "Figure"):
            return
    elif sys.displayhook is sys.__displayhook__:
        print(text)
        vars(builtins)["_"] = value
    else:
        sys.displayhook(value)
    results.add_value(value, text)


def execute(source: str, name: str, namespace: Dict[str, Any]) -> None:
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    module = compile(source, name, "exec", ast.PyCF_ONLY_AST | ALLOW_AWAIT, dont_inherit=True)
    assert isinstance(module, ast.Module)
    last = module.body[-1] if module.body else None
    if isinstance(last, ast.Expr):
        module.body.pop()
    # All of it is compiled first, so that code with a syntax error does nothing.
    codes = [compile(module, name, "exec", ALLOW_AWAIT, dont_inherit=True)]
    if isinstance(last, ast.Expr):
        codes.append(compile(ast.Expression(last.value), name, "eval", ALLOW_AWAIT, dont_inherit=True))
    if any(code.co_flags & CO_COROUTINE for code in codes):
        display(run_in_loop(codes, namespace))
    else:
        display([eval(code, namespace) for code in codes][-1])


def run_in_loop(codes: List[types.CodeType], namespace: Dict[str, Any]) -> Any:
    """Runs code that awaits. Steps share one event loop, so that their tasks and connections last."""
    global event_loop
    import asyncio  # slow to load, and most sessions never need it

    async def run_all() -> Any:
        value = None
        for code in codes:
            value = eval(code, namespace)
            if code.co_flags & CO_COROUTINE:
                value = await value
        return value

    if event_loop is None or event_loop.is_closed():
        event_loop = asyncio.new_event_loop()
    asyncio.set_event_loop(event_loop)
    task = event_loop.create_task(run_all())
    try:
        return event_loop.run_until_complete(task)
    finally:
        if task.cancel():  # it was interrupted, and must not go on in a later step
            event_loop.run_until_complete(asyncio.gather(task, return_exceptions=True))


def report(error: BaseException) -> int:
    """Says what Python would about an exception that ended a script, and returns the exit code."""
    if isinstance(error, SystemExit) and not results.cell:
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    summary = traceback.TracebackException.from_exception(error)
    own = [i for i, frame in enumerate(summary.stack) if frame.name == "run_all" and frame.filename == __file__]
    if own:
        del summary.stack[: own[0]]  # the event loop's frames
    summary.stack[:] = [frame for frame in summary.stack if frame.filename != __file__]
    text = "".join(summary.format())
    if results.cell:
        results.write({"error": {"name": type(error).__name__, "value": str(error), "traceback": text}})
    else:
        sys.stderr.write(text)
    return 1


def set_variables(pairs: str) -> Dict[str, Optional[str]]:
    """Returns the values that were replaced."""
    replaced = {}
    for pair in filter(None, pairs.split("\0")):
        key, _, value = pair.partition("=")
        replaced[key], os.environ[key] = os.environ.get(key), value
    return replaced


def run(request: Dict[str, str], namespace: Dict[str, Any]) -> int:
    global running
    attach("stdout", 1, request["stdout"])
    attach("stderr", 2, request["stderr"])
    with open(request["code"], encoding="utf-8-sig", errors="surrogateescape") as file:
        source = file.read()
    set_variables(request["env"])
    replaced = set_variables(request.get("cell_env", ""))
    results.begin(request["results"])
    results.cell = "cell_env" in request
    importlib.invalidate_caches()  # earlier steps may have written modules
    try:
        try:
            running = True
            if os.path.isdir(request["cd"]):
                os.chdir(request["cd"])
            if results.cell:
                vars(builtins)["display"] = display_values
                source = without_escapes(source)
            execute(source, "<{}>".format(request["name"]), namespace)
            return 0
        finally:
            running = False
            for key, value in replaced.items():
                os.environ.pop(key, None)
                os.environ.update({} if value is None else {key: value})
            flush()
    except BaseException as error:  # noqa: BLE001 - whatever a step raises is its result
        return report(error)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # the step replaced or closed it


def main() -> None:
    requests = os.fdopen(out_of_the_way(3), "rb")
    answers = out_of_the_way(4)
    os.write(answers, b"ready\n")
    signal.signal(signal.SIGINT, on_interrupt)
    open_text("stdout", 1)
    open_text("stderr", 2)
    sys.argv[:] = [""]
    sys.path[0] = ""
    sys.meta_path.insert(0, PatchHook())
    # Steps get a __main__ of their own, where pickle can find their classes.
    sys.modules["_stepwind"] = sys.modules["__main__"]
    module = sys.modules["__main__"] = types.ModuleType("__main__")

    pid = os.getpid()
    for line in requests:
        request = json.loads(line.decode())
        exit_code = run(request, module.__dict__)
        flush()
        if os.getpid() != pid:
            os._exit(exit_code)  # a child that the step forked has reached its end
        os.write(answers, "{} {}\n".format(request["token"], exit_code).encode())


main()
