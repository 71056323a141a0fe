"""Write a draft's keys as a commented study file."""

import textwrap
from itertools import batched
from typing import Any

import tomlkit
from tomlkit.items import Item, Table

from mindcast.config_inference.partial_config import GuessedValue, OpenQuestion

WIDTH = 100
SECTIONS = ("tables", "ids", "participants", "targets", "concepts", "not_recorded", "columns")
ONE_A_LINE = ("columns", "words", "missing", "daily")  # keys whose entries may be many
OPENING = 'Check the lines marked "guess", then run `mindcast check` on this file.'
NO_TARGETS = (
    "No self-reports were found. Add their table, and name each item to forecast:",
    'mood = { levels = [1, 2, 3, 4, 5], worse = "low" }',
)
GUESSED_WORSE = """`worse` is the end of the scale that should worry you. Check each, and then
delete its `worse_guessed`. Until then, the check-on list will not rank people by that target."""


def render_study_file(keys: dict[str, Any]) -> str:
    document = tomlkit.document()
    _comment(document, OPENING)
    _fill(document, {key: value for key, value in keys.items() if key not in SECTIONS})
    for name in SECTIONS:
        value = keys.get(name)
        if name == "targets":
            document[name] = _targets(value or {})
        elif value and isinstance(value, list):
            document[name] = tomlkit.aot()
            document[name].extend(_fill(tomlkit.table(), entry) for entry in value)
            document[name][0].trivia.indent = "\n"
        elif value:
            document[name] = _fill(tomlkit.table(), value)
    return tomlkit.dumps(document)


def _targets(targets: dict[str, Any]) -> Table:
    table = tomlkit.table()
    if not targets:
        _comment(table, *NO_TARGETS)
    if any(isinstance(t, GuessedValue) and "worse_guessed" in t.value for t in targets.values()):
        _comment(table, GUESSED_WORSE)
    return _fill(table, targets)


def _fill[T: Table | tomlkit.TOMLDocument](table: T, keys: dict[str, Any]) -> T:
    for key, value in keys.items():
        if key == "about" and isinstance(value, str):
            _comment(table, value)
        elif isinstance(value, OpenQuestion):
            _comment(table, f"TO DO: {value.why}")
            if value.written:
                table.add(key, _item(value.example))
            else:
                _comment(table, f"{key} = {_item(value.example).as_string()}")
        elif isinstance(value, GuessedValue):
            _assign(table, key, value.value, f"guess: {value.why}" if value.why else "guess")
        elif value != []:
            _assign(table, key, value)
    return table


def _assign(table: Table | tomlkit.TOMLDocument, key: str, value: Any, remark: str = "") -> None:
    item = _item(value)
    entries = [(tomlkit.key(key), item)]
    if len(key) + len(item.as_string()) + len(" = ") > WIDTH:
        if isinstance(value, list):
            entries = [(tomlkit.key(key), _wrapped(value))]
        elif key in ONE_A_LINE:
            entries = [(tomlkit.key([key, name]), _item(inner)) for name, inner in value.items()]
    if remark:
        entries[0][1].comment(_printable(remark))
    for name, entry in entries:
        table.add(name, entry)


def _item(value: Any) -> Item:
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update({key: _item(inner) for key, inner in value.items()})
        return inline
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    return tomlkit.item(int(value) if isinstance(value, float) and value.is_integer() else value)


def _wrapped(values: list[Any]) -> Item:
    items, array = list(map(_item, values)), tomlkit.array()
    widest = max(len(item.as_string()) for item in items) + len(", ")
    for line in batched(items, max((WIDTH - 4) // widest, 1), strict=False):
        array.add_line(*line)
    array.add_line(indent="")
    return array


def _comment(table: Table | tomlkit.TOMLDocument, *paragraphs: str) -> None:
    for paragraph in paragraphs:
        for line in textwrap.wrap(_printable(paragraph), WIDTH - 2):
            table.add(tomlkit.comment(line))


def _printable(text: str) -> str:
    """A column's name may hold a line break, which would end the comment."""
    return "".join(character if character.isprintable() else " " for character in text)
