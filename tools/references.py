"""Writes the references of commands and settings from the code: `make docs`."""

import dataclasses
import inspect
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typer.main import get_command

from liverd.config.fields import Tls
from liverd.config.settings import Settings
from liverd.daemon.cli.main import app

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
_NOTICE = "<!-- Written by `make docs` from the code. Edit the code, not this page. -->"
_REQUIRED = object()
_SHARED_BY = 3
_BOUNDS_OF_A_COUNT = r"; x>=1(?=\])|\s*\[x>=1\]|1<=x<=2147483647; "
_TYPE_NAME = r"<(?:list\[)?(\w+)(?:\]| range)?>"


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def _commands(command: Any, words: str) -> Iterator[tuple[str, Any]]:
    """Every command that can be run, with the words that name it."""
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        yield words, command
    for name in sorted(children):
        if not children[name].hidden:
            yield from _commands(children[name], f"{words} {name}")


def _plain_type(found: re.Match[str]) -> str:
    return {"str": "TEXT", "int": "N", "float": "NUMBER"}.get(found[1], found[1].upper())


def _parameters(command: Any) -> Iterator[tuple[str, str]]:
    """Each one's usage and meaning, as `--help` shows them, but for the bounds that every count has."""
    context = command.context_class(command)
    for parameter in command.params:
        if parameter.name != "config" and (record := parameter.get_help_record(context)):
            yield f"`{re.sub(_TYPE_NAME, _plain_type, record[0])}`", re.sub(_BOUNDS_OF_A_COUNT, "", record[1])


def _shared_options(commands: list[Any]) -> dict[str, str]:
    """The commonest meaning of each optional parameter that several commands have alike."""
    counts = Counter(parameter for command in commands for parameter in _parameters(command))
    return {
        usage: meaning
        for (usage, meaning), count in reversed(counts.most_common())
        if count >= _SHARED_BY and usage.startswith("`--") and "required]" not in meaning
    }


def _parameter_table(parameters: list[tuple[str, str]]) -> list[str]:
    return ["", "| Parameter | Meaning |", "|---|---|", *(_row(*each) for each in parameters)] if parameters else []


def commands_page() -> str:
    commands = dict(_commands(get_command(app), "liverd"))
    shared = _shared_options(list(commands.values()))
    lines = ["# Commands", "", _NOTICE, ""]
    lines += [
        "`liverd --version` shows the version. A command that reads [the settings](settings.md) takes `--config FILE`,",
        "or reads `LIVERD_CONFIG`. Those that work on the daemon's state default to `/etc/liverd/liverd.toml`.",
        "",
    ]
    lines += [", ".join(f"[{words.removeprefix('liverd ')}](#{words.replace(' ', '-')})" for words in commands)]
    lines += ["", "## Shared options", *_parameter_table(sorted(shared.items()))]
    for words, command in commands.items():
        parameters, summary = list(_parameters(command)), inspect.cleandoc(command.help or "")
        if common := [usage for usage, meaning in parameters if shared.get(usage) == meaning]:
            names = ", ".join(re.sub(r" .*", "`", usage) for usage in common)
            summary += f" [Shared options](#shared-options): {names}."
        lines += ["", f"## {words}", "", summary]
        lines += _parameter_table([parameter for parameter in parameters if parameter[0] not in common])
    return "\n".join(lines) + "\n"


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and (dataclasses.is_dataclass(kind) or BaseModel in getattr(kind, "__mro__", ()))


def _keys(table: Any) -> Iterator[tuple[str, Any, Any]]:
    """The name, type and default of each key."""
    if dataclasses.is_dataclass(table):
        yield from ((key.name, get_type_hints(table)[key.name], key.default) for key in dataclasses.fields(table))
    else:
        for name, key in table.model_fields.items():
            yield name, key.annotation, _REQUIRED if key.is_required() else key.get_default(call_default_factory=True)


def _meaning(table: Any, key: str, kind: Any) -> str:
    """The comment above the key, in the nearest class that has one, and the words that the key allows."""
    sources = (inspect.getsource(owner) for owner in table.__mro__ if owner.__module__.startswith("liverd."))
    found = next(filter(None, (re.search(rf"((?:^    # .*\n)+)    {key}:", text, re.M) for text in sources)), None)
    comment = re.sub(r"^    # ", "", found[1], flags=re.M) if found else ""
    words = [f"`{word}`" for part in (kind, *get_args(kind)) if get_origin(part) is Literal for word in get_args(part)]
    return comment + (f" One of {', '.join(words)}." if words else "")


def _default(value: Any) -> str:
    if value is _REQUIRED:
        return "Required"
    return "" if value in (None, "", [], {}, ()) else f"`{json.dumps(value, default=str)}`"


def _table_lines(table: Any, title: str, path: str) -> Iterator[str]:
    rows, inner = [], []
    for key, kind, default in _keys(table):
        nested = next(filter(_is_table, (kind, *get_args(kind))), None)
        if nested is Tls:
            rows.append(_row(f"`{key}`", "", f"A [TLS table](#tls). {_meaning(table, key, kind)}"))
        elif nested:
            name = f"{path}{key}"
            inner.append((nested, f"[[{name}]]" if get_origin(kind) is list else f"[{name}]", name, key))
        else:
            rows.append(_row(f"`{key}`", _default(default), _meaning(table, key, kind)))
    yield from ("", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows)
    first_titles: dict[Any, str] = {}
    for nested, nested_title, name, key in inner:
        first = first_titles.setdefault(nested, nested_title)
        lines = list(_table_lines(nested, f"`{nested_title}`", f"{name}."))
        if first != nested_title:
            lines[3:] = [f"It takes the keys of `{first}`."]
        if meaning := " ".join(_meaning(table, key, None).split()):
            lines[3:3] = [meaning, ""]
        yield from lines


def settings_page() -> str:
    lines = ["# Settings", "", _NOTICE, ""]
    lines += [
        "Settings are one TOML file, which `liverd init` writes from [the example](../../config/example.toml). Paths",
        'are relative to the file. Any text may be `"credential:NAME"`, which reads that systemd credential. An',
        "unknown key is an error.",
    ]
    return "\n".join([*lines, *_table_lines(Settings, "The top level", ""), *_table_lines(Tls, "TLS", "")]) + "\n"


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for file_name, write in PAGES.items():
        (FOLDER / file_name).write_text(write(), encoding="utf-8")
