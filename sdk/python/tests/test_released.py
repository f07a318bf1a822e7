"""Programs written against the release rely on the names in released.txt. Running this file prints today's."""

import inspect
from pathlib import Path

import pytest

import stepwind


def parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name}) is argument {place}"
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name})"
    required = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    yield f"{name} requires {required}"


def describe(name, value):
    if not inspect.isclass(value):
        yield from parameters(name, value)
        return
    yield name
    if issubclass(value, Exception):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])
    for cls in value.__mro__:
        if cls.__module__.startswith("stepwind"):
            for member in (*inspect.get_annotations(cls), *vars(cls)):
                if (
                    member.startswith("_")
                    and member not in ("__init__", "__enter__", "__bool__")
                    or member == "model_config"
                ):
                    continue
                found = getattr(value, member, None)
                yield from (
                    parameters(f"{name}.{member}", found)
                    if member in vars(cls) and (inspect.isfunction(found) or inspect.ismethod(found))
                    else [f"{name}.{member}"]
                )


def core_names():
    return {line for name in stepwind.__all__ for line in describe(name, getattr(stepwind, name))}


def mini_names():
    mini = pytest.importorskip("stepwind.mini", reason="mini-swe-agent is not installed", exc_type=ImportError)
    own = {
        name: value
        for name, value in vars(mini).items()
        if name.startswith("Stepwind") and value.__module__ == mini.__name__
    }
    return {line for name, value in own.items() for line in describe(f"mini.{name}", value)}


@pytest.mark.parametrize("names", [core_names, mini_names])
def test_released_names_are_kept(names):
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    wanted = {line for line in released if line.startswith("mini.") == (names is mini_names)}
    assert wanted
    assert sorted(wanted - names()) == []


if __name__ == "__main__":
    print(*sorted(core_names() | mini_names()), sep="\n")
