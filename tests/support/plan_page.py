"""Prints docs/plan.md from the plan's own models: python tests/support/plan_page.py"""

import json

from pydantic import BaseModel

from glioma_common.plan import Training
from glioma_common.presets import PRESETS, new_plan

INTRO = """# The plan's settings

`glioma-server init` writes every setting to `STUDY/plan.toml`. Edit it before `invite` if you
change the task, and before `run` otherwise. A file for `simulate --plan` may hold only what
differs: `preset = "quick"` then supplies the rest, and `task = "idh"` names a built-in task.
An unknown key is an error.

A blank cell is the same as `standard`. For `--task grade`, `paper` has Ge's other schedule.
This page is generated: `python tests/support/plan_page.py > docs/plan.md`.
"""


def sections(title, models):
    """`models` is the same part of each preset's plan."""
    fields = type(models[0]).model_fields
    nested = [name for name in fields if isinstance(getattr(models[0], name), BaseModel)]
    yield f"\n## {f'`[{title}]`' if title else 'Top level'}\n"
    explained = not isinstance(models[0], Training) or title == "slice_cnn.training"
    yield f"| Setting | {' | '.join(PRESETS)} |" + " Meaning |" * explained
    yield "|---" * (1 + len(PRESETS) + explained) + "|"
    for name, field in fields.items():
        if name not in nested and field.description:
            first, *others = (shown(getattr(model, name)) for model in models)
            cells = [f"`{name}`", first, *("" if other == first else other for other in others)]
            yield f"| {' | '.join(cells + [field.description] * explained)} |"
    for name in nested:
        yield from sections(f"{title}.{name}".lstrip("."), [getattr(m, name) for m in models])


def shown(value):
    if value is None:
        return "unset"
    return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)


def page():
    plans = [new_plan({"preset": preset}) for preset in PRESETS]
    return INTRO + "\n".join(sections("", plans)) + "\n"


if __name__ == "__main__":
    print(page(), end="")
