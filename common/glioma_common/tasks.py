"""What a study predicts, and the names of what patients bring."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StringConstraints, field_validator, model_validator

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
    classes: tuple[Name, ...] = Field(min_length=1, max_length=16)
    """The labels. Of two, the first is the positive class."""

    @field_validator("classes")
    @classmethod
    def _differ(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len({name.casefold() for name in classes}) < len(classes):
            raise ValueError("each class may be named only once")
        return classes

    @model_validator(mode="after")
    def _enough_classes(self) -> Self:
        if self.segments != (len(self.classes) == 1):
            raise ValueError("a task needs two classes or more, and the name `segment` is taken")
        return self

    @property
    def segments(self) -> bool:
        """Masks only. A patient with a mask then counts as labelled, with the one class."""
        return self.name == "segment"

    @property
    def label_name(self) -> str:
        return "a tumour mask" if self.segments else f"a label in a column `{self.name}`"


TASKS = {
    task.name: task
    for task in (
        Task(name="subtype", classes=("astrocytoma", "oligodendroglioma", "glioblastoma")),
        Task(name="idh", classes=("mutant", "wildtype")),
        Task(name="grade", classes=("LGG", "HGG")),
        Task(name="segment", classes=("tumour",)),
    )
}
