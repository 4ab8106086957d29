"""What the Python scenarios share."""

import contextlib
import os
from urllib.parse import unquote, urlsplit

URL = os.environ["URL"]


class Failure(Exception):
    pass


def same(got, want, what="value"):
    if got != want:
        raise Failure(f"{what}: got {got!r}, want {want!r}")


def has(container, *items):
    for item in items:
        if item not in container:
            raise Failure(f"{item!r} is missing from {container!r}")


@contextlib.contextmanager
def raises(kind, code=None):
    """Expects an exception of this class, with this SQLSTATE or MySQL error number if given."""
    try:
        yield
    except kind as error:
        if code is not None:
            same(error.sqlstate if isinstance(code, str) else error.args[0], code, f"code of {error!r}")
    else:
        raise Failure(f"no {kind.__name__} was raised")


def login(url=URL):
    parts = urlsplit(url)
    return {"host": parts.hostname, "port": parts.port or (3306 if parts.scheme == "mysql" else 5432),
            "user": unquote(parts.username or ""), "password": unquote(parts.password or ""),
            "database": unquote(parts.path[1:])}


def with_scheme(scheme, url=URL):
    return urlsplit(url)._replace(scheme=scheme).geturl()
