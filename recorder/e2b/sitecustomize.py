"""Resolves the host names of Stepwind's sandboxes to loopback, and then runs the sitecustomize that this one hides."""

import importlib.machinery
import importlib.util
import os
import socket
import sys
from typing import Any

_getaddrinfo = socket.getaddrinfo


def _resolve(host: Any, *args: Any, **kwargs: Any) -> Any:
    name = host.decode("latin-1") if isinstance(host, bytes) else str(host)
    return _getaddrinfo("127.0.0.1" if name.endswith(".e2b.localhost") else host, *args, **kwargs)


socket.getaddrinfo = _resolve

_later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _later)
if _hidden is not None and _hidden.loader is not None:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
