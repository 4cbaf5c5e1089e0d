"""Constructs Lark parsers. LALR tables take 0.1 s to build, so they are cached per user."""

import os
from pathlib import Path
from typing import Any

import lark

from mdpl.support.resources import get_resource_directory


def read_grammar(name: str) -> str:
    return (get_resource_directory("grammar") / f"{name}.lark").read_text(encoding="utf-8")


def create_lark_parser(grammar: str, cache_name: str, **options: Any) -> lark.Lark:
    return lark.Lark(grammar, parser="lalr", cache=_get_cache_path(cache_name) or False, **options)


def _get_cache_path(cache_name: str) -> str | None:
    """Return the path of the cache `cache_name`, or None if the user owns no cache directory.

    Lark defaults to the shared temporary directory, where another user could plant a pickle.
    """
    try:
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mdpl"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError, RuntimeError:  # the home directory is missing or read-only
        return None
    is_owned_by_user = os.name == "nt" or directory.stat().st_uid == os.getuid()
    return str(directory / f"{cache_name}.pickle") if is_owned_by_user else None
