"""YAML that runs no code, cannot blow up through aliases, and remembers each key's line."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mtl.errors import InputError
from mtl.files import require_file

MAX_BYTES = 4_000_000
MAX_NODES = 200_000
MAX_DEPTH = 20

# For each key, as the parts of its path: the place where it was set, such as "config.yaml:12".
Lines = dict[tuple[str, ...], str]


class _Loader(yaml.SafeLoader):
    """Reads scalars as YAML 1.2 does: `1e-4` is a number; `no`, `007` and dates are strings."""


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> tuple[Any, Lines]:
    """Return the value in a YAML file, and the place where each of its keys stands."""
    require_file(path)
    if path.is_dir() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a config is a file of at most {MAX_BYTES:,} bytes.")
    return parse_yaml(path.read_bytes(), str(path))


def parse_yaml(source: str | bytes, name: str) -> tuple[Any, Lines]:
    """Return the value in YAML text, and the place (`name:line`) where each of its keys stands.

    Text that is invalid, too large or nested too deeply raises an `InputError`.
    """
    try:
        _check_size(source, name)
        loader = _Loader(source)
        root = loader.get_single_node()
        if root is None:
            return None, {}
        lines = _survey(root, name)
        return _unshared(loader.construct_document(root)), lines
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{name}:{line}: not valid YAML: {error.problem}. Indent with spaces, and put "
            "single quotes around values with special characters."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{name}: not readable as text. Save the config as UTF-8.") from error
    except (RecursionError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(
            f"{name}: nested too deeply, or a value does not fit its !!tag."
        ) from error


def _check_size(source: str | bytes, name: str) -> None:
    """Raise if the document has too many values or is nested too deeply.

    The values are counted with libyaml. Building millions of them in Python would take a minute.
    """
    values = 0.0
    # What one node counts for in each open collection. A mapping has two nodes for each value.
    node_weights = [1.0]
    with suppress(yaml.YAMLError):  # the loader reports invalid YAML afterwards
        for event in yaml.parse(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.NodeEvent):
                values += node_weights[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                node_weights.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1)
            elif isinstance(event, yaml.CollectionEndEvent):
                node_weights.pop()
            if values > MAX_NODES or len(node_weights) > MAX_DEPTH + 2:
                raise _too_large(name, event)


def _too_large(name: str, place: Any) -> InputError:
    return InputError(
        f"{name}:{place.start_mark.line + 1}: too large or nested too deeply: a config holds at "
        f"most {MAX_NODES:,} values, {MAX_DEPTH} levels deep, with its aliases expanded. Keep data "
        "in files of its own, and remove nested aliases."
    )


def _survey(root: yaml.Node, name: str) -> Lines:
    """Return the place of each key, and raise if a key is repeated or a limit is passed.

    This walks the document with its aliases expanded, before any value is built.
    """
    lines: Lines = {(): name}
    pending: list[tuple[yaml.Node, tuple[str, ...]]] = [(root, ())]
    seen = 0
    while pending:
        node, path = pending.pop()
        seen += 1
        if seen + len(pending) > MAX_NODES or len(path) > MAX_DEPTH:
            raise _too_large(name, node)
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, (*path, str(i))) for i, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                place = f"{name}:{key.start_mark.line + 1}"
                if not isinstance(key, yaml.ScalarNode):
                    raise InputError(f"{place}: a key must be a plain name.")
                if (*path, key.value) in lines:
                    raise InputError(f"{place}: the key {key.value!r} stands twice. Remove one.")
                lines[(*path, key.value)] = place
                pending.append((value, (*path, key.value)))
    return lines


def _unshared(value: Any) -> Any:
    """Return a copy in which no two places share an object, so an override changes only one."""
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value


class _Dumper(yaml.SafeDumper):
    """Quotes every string that either version of YAML would read as something else."""


for _tag, _expression in _Loader.yaml_implicit_resolvers[None]:
    _Dumper.add_implicit_resolver(_tag, _expression, None)


def dump_yaml(value: Any) -> str:
    """Return `value` as YAML text without aliases, with its keys in their own order."""
    return yaml.dump(_unshared(value), Dumper=_Dumper, sort_keys=False, allow_unicode=True)
