"""Presets, and plans made from them or read from a file."""

from pathlib import Path
from typing import Any

import tomli_w

from glioma_common.errors import GliomaError, UsageError
from glioma_common.files import write_file
from glioma_common.plan import Plan
from glioma_common.schema import read_toml, validate
from glioma_common.tasks import TASKS

Settings = dict[str, Any]

PRESETS: dict[str, Settings] = {
    "standard": {},
    "quick": {
        "slices": {"count": 5},
        "slice_cnn": {"width": 8, "size_px": 32, "training": {"rounds": 12, "epochs": 2}},
    },
}


def new_plan(chosen: Settings, file: Path | None = None) -> Plan:
    """The plan of a command line, whose `chosen` settings overrule those in `file`."""
    chosen = {key: value for key, value in chosen.items() if value is not None}
    if file:
        chosen = read_plan(file).model_dump(exclude_none=True) | chosen
    try:
        return _complete(chosen, "The command")
    except GliomaError as error:
        raise UsageError(str(error)) from None


def read_plan(path: Path) -> Plan:
    return _complete(read_toml(path), path)


def write_plan(path: Path, plan: Plan) -> None:
    write_file(path, tomli_w.dumps(plan.model_dump(mode="json", exclude_none=True)))


def _complete(settings: Settings, source: Path | str) -> Plan:
    preset = str(settings.get("preset", "standard"))
    if preset not in PRESETS:
        raise GliomaError(f"{source} names the preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    if isinstance(task := settings.get("task"), str):
        if task.casefold() not in TASKS:
            raise GliomaError(
                f"{source} names the task {task!r}. Choose {' or '.join(TASKS)}, or give "
                "your own column's `name` and `classes` under [task] in the plan."
            )
        settings = settings | {"task": TASKS[task.casefold()].model_dump()}
    base = _merge(Plan().model_dump(), PRESETS[preset])
    # A task is given whole: its name must not meet another task's classes.
    if "task" in settings:
        del base["task"]
    return validate(Plan, _merge(base, settings), source)


def _merge(base: Settings, changes: Settings) -> Settings:
    return base | {
        key: _merge(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
