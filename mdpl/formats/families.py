"""Reconstruction of state and action families from a list of names, for grid layouts."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, groupby

import numpy as np

from mdpl.core.names import Family, NameList, Names, Parameter, split_at_commas

type FamilySignatures = Mapping[str, Sequence[str]]  # family name -> parameter names


def get_family_signatures(names: Names) -> dict[str, list[str]]:
    families = (block for block in names.blocks if isinstance(block, Family))
    return {family.name: [p.name for p in family.parameters] for family in families}


def restore_families(names: list[str], signatures: FamilySignatures) -> Names:
    """Return `names` with each consecutive run that matches `signatures` grouped as a family."""
    if not signatures:
        return Names.from_sequence(names)

    def find_family_name(name: str) -> str | None:
        prefix = name.partition("(")[0]
        return prefix if prefix in signatures else None

    groups = ((prefix, list(group)) for prefix, group in groupby(names, find_family_name))
    return Names(
        (prefix and _parse_family(prefix, signatures[prefix], members)) or NameList(members)
        for prefix, members in groups
    )


def _parse_family(name: str, parameter_names: Sequence[str], members: list[str]) -> Family | None:
    """Return the family whose formatted names equal `members`, or None if there is none."""
    argument_lists = [member[len(name) + 1 : -1] for member in members]
    try:
        columns = _split_columns(argument_lists, len(parameter_names))
        family = Family(name, tuple(map(_parse_parameter, parameter_names, columns, strict=True)))
    except ValueError:
        return None
    return family if family.format_names(np.arange(len(members))) == members else None


def _parse_parameter(name: str, arguments: list[str]) -> Parameter:
    shape = [len(arguments)]
    if arguments[0].startswith("["):
        shape.append(len(split_at_commas(arguments[0][1:-1])))
        columns = _split_columns([argument[1:-1] for argument in arguments], shape[1])
        arguments = list(chain.from_iterable(zip(*columns, strict=True)))
    symbols = list(dict.fromkeys(arguments))
    is_integer = all(re.fullmatch(r"-?[0-9]{1,18}", symbol) for symbol in symbols)
    codes = {symbol: int(symbol) if is_integer else code for code, symbol in enumerate(symbols)}
    values = np.fromiter(map(codes.__getitem__, arguments), np.int64).reshape(shape)
    return Parameter(name, values, None if is_integer else symbols)


def _split_columns(argument_lists: list[str], column_count: int) -> list[list[str]]:
    """Transpose comma-separated `argument_lists` into `column_count` columns."""
    arguments = re.findall(r"\[[^][]*\]|[^, ][^,]*", ",".join(argument_lists))
    if not arguments or len(arguments) != column_count * len(argument_lists):
        raise ValueError(
            f"expected {column_count} items in each argument list, got {len(arguments)} in total"
        )
    return [arguments[column::column_count] for column in range(column_count)]
