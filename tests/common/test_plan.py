from pathlib import Path

import pytest

from glioma_client.learning.loop import learning_rate
from glioma_common.errors import GliomaError, UsageError
from glioma_common.presets import PRESETS, new_plan, read_plan, write_plan
from support.plan_page import page


def plan_from(tmp_path, text, encoding="utf-8"):
    (tmp_path / "plan.toml").write_text(text, encoding=encoding)
    return read_plan(tmp_path / "plan.toml")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_written_plan_reads_back_the_same(tmp_path, preset):
    plan = new_plan({"preset": preset, "task": "idh"})
    write_plan(tmp_path / "plan.toml", plan)
    assert read_plan(tmp_path / "plan.toml") == plan


def test_the_preset_supplies_what_a_file_leaves_out(tmp_path):
    plan = plan_from(tmp_path, 'preset = "quick"\n[slice_cnn.training]\nrounds = 2', "utf-8-sig")
    assert plan.slice_cnn.training.rounds == 2
    assert (
        plan.slice_cnn.width
        == new_plan({"preset": "quick"}).slice_cnn.width
        != new_plan({}).slice_cnn.width
    )


@pytest.mark.parametrize(
    ("task", "pretraining", "refining"),
    [
        ("idh", [1e-4] * 30 + [1e-5] * 30 + [1e-6] * 40, [1e-5] * 50),
        ("grade", [1e-4] * 50 + [1e-5] * 20, [1e-4] * 40 + [1e-6] * 30),
    ],
)
def test_the_paper_preset_has_ges_schedules_and_splits(tmp_path, task, pretraining, refining):
    plan_from(tmp_path, 'preset = "paper"')
    plan = new_plan({"task": task}, tmp_path / "plan.toml")
    stages = (plan.refinement.pretraining, plan.refinement.training)
    for training, rates in zip(stages, (pretraining, refining), strict=True):
        assert [learning_rate(training, index) for index in range(training.rounds)] == rates
        assert (training.optimiser, training.batch_size, training.epochs) == ("adagrad", 9, 1)
    assert dict(plan.split) == {"train": 0.6, "validation": 0.1, "test": 0.3}


def test_the_command_line_overrules_the_file(tmp_path):
    plan_from(tmp_path, 'seed = 4\n[task]\nname = "mgmt"\nclasses = ["yes", "no"]')
    assert new_plan({"seed": None}, tmp_path / "plan.toml").task.classes == ("yes", "no")
    plan = new_plan({"seed": 0, "task": "grade"}, tmp_path / "plan.toml")
    assert (plan.seed, plan.task.classes) == (0, ("LGG", "HGG"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[slices]\ncuont = 3", "slices.cuont: no such key"),
        ("[slices]\ncount = 0", r"slices.count: .*found 0"),
        ("[slices]\nfield_mm = nan", "slices.field_mm"),
        ("[split]\ntest = 0.3", "add up to 1, not 1.1"),
        ("[fusion]\nthreshold = 0.605", "multiple of 0.01"),
        ('[task]\nname = "mgmt"', "task.classes"),
        ('[task]\nname = "x"\nclasses = ["a", "A"]', "only once"),
        ('preset = "fast"', "'fast'. Choose standard or quick"),
        ("format_version = 2", "format version 2"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_wrong_plan_names_its_fault(tmp_path, text, message):
    with pytest.raises(GliomaError, match=message):
        plan_from(tmp_path, text)


@pytest.mark.parametrize("chosen", [{"task": "colour"}, {"only": ["magic"]}, {"seed": -1}])
def test_a_wrong_option_is_a_usage_error(chosen):
    with pytest.raises(UsageError):
        new_plan(chosen)


def test_the_page_of_settings_is_current():
    assert (Path(__file__).parents[2] / "docs" / "plan.md").read_text() == page()


def test_a_task_that_was_renamed_without_its_classes_is_refused(tmp_path):
    with pytest.raises(GliomaError, match="classes of idh"):
        plan_from(tmp_path, 'task = {name = "grade", classes = ["mutant", "wildtype"]}')
