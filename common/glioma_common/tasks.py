"""What a study predicts, and the names of what patients bring."""

from typing import Annotated, Literal, get_args

from pydantic import Field, StringConstraints, field_validator

from glioma_common.schema import Strict

MriSequence = Literal["t1", "t1ce", "t2", "flair"]
SEQUENCES: tuple[MriSequence, ...] = get_args(MriSequence)

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64, pattern=r"^\P{Cc}*$")
]


class Task(Strict):
    name: Name
    """The sheet's column that holds the label."""
    classes: tuple[Name, ...] = Field(min_length=2, max_length=16)
    """The labels. Of two, the first is the positive class."""

    @field_validator("classes")
    @classmethod
    def _differ(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.casefold() for name in classes}) < len(classes):
            raise ValueError("each class may be named only once")
        return classes


TASKS = {
    task.name: task
    for task in (
        Task(name="subtype", classes=("astrocytoma", "oligodendroglioma", "glioblastoma")),
        Task(name="idh", classes=("mutant", "wildtype")),
        Task(name="grade", classes=("LGG", "HGG")),
    )
}
