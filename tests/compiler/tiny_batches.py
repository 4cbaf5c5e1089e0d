"""Reduces the compiler's thresholds, so that small models cover the large-model code paths."""

import importlib
import pkgutil
from functools import cache

import mdpl.compiler
import mdpl.linalg.factored

TINY_CONSTANTS = {
    "CHUNK_SIZE": 7,
    "MAX_SINGLE_BATCH_STATES": 3,
    "INITIAL_BATCH_STATES": 1,
    "MIN_BATCH_STATES": 2,
    "MAX_MIXTURE_TERMS": 11,
    "SPECULATION_INTERVAL": 2,
    "MIN_UNMERGED_ROWS": 3,
    "MAX_UNFACTORED_PATHS": 1,
    "MAX_SMALL_PRODUCT_ENTRIES": 0,
    "MAX_PRODUCT_RATIO": 0,
    "MIN_NODE_LIMIT": 0,
    "MIN_CELL_LIMIT": 0,
    "MIN_HOISTED_CHOICES": 0,
    "MIN_LOOKUP_ROWS": 0,
    "MIN_SHIFTED_ROWS": 0,
}


@cache
def find_constants():
    """Return (module, name) for each definition or import of one of TINY_CONSTANTS."""
    module_infos = pkgutil.walk_packages(mdpl.compiler.__path__, "mdpl.compiler.")
    modules = [importlib.import_module(module_info.name) for module_info in module_infos]
    modules.append(mdpl.linalg.factored)
    pairs = [
        (module, name) for module in modules for name in TINY_CONSTANTS if name in vars(module)
    ]
    assert {name for _, name in pairs} == TINY_CONSTANTS.keys(), "a constant does not exist"
    return pairs


def patch_constants(monkeypatch):
    for module, name in find_constants():
        monkeypatch.setattr(module, name, TINY_CONSTANTS[name])
