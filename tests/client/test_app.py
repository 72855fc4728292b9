"""What a site sends back, above all when something goes wrong."""

import numpy as np
import pytest

from glioma_client.site.handlers.table import HANDLERS
from glioma_common import wire
from glioma_common.arrays import zeros
from glioma_common.errors import GliomaError
from glioma_common.requests.survey import Survey
from glioma_common.version import VERSION
from glioma_common.wire import Refusal
from support.local import LocalStudy, federation_of, tiny_plan


@pytest.fixture
def local(cohort, tmp_path):
    return LocalStudy(tmp_path, cohort, tiny_plan())


def refusal(local):
    """The first site's error as it travels, and what it tells its own admin."""
    with pytest.raises(GliomaError, match="site-1"):
        local.federation.sum(Survey())
    reply = next(reply for reply in local.grid.received.values() if reply.has_error())
    assert not reply.has_content()
    assert not reply.error.reason
    return reply.error.code, str(local.apps["site-1"].failure)


def test_a_crash_leaves_as_a_code_only(local, monkeypatch):
    def crash(*_):
        raise OSError("/patients/p17/t1.nii")

    monkeypatch.setitem(HANDLERS, Survey, crash)
    code, told = refusal(local)
    assert code == Refusal.FAILED
    assert "/patients/p17" in told


def test_bad_data_leaves_as_a_code_only(local):
    (local.sites["site-1"].data / "cases.csv").write_text(
        "id,subtype\np17,melanoma\np18,melanoma\n"
    )
    code, told = refusal(local)
    assert code == Refusal.DATA
    assert "melanoma" in told


def test_a_site_withholds_a_reply_that_breaks_the_layout(local, monkeypatch):
    spoiled = zeros(Survey().reply_layout(3, {})) | {"sizes_mm": np.full(3, np.nan)}
    monkeypatch.setitem(HANDLERS, Survey, lambda *_: spoiled)
    assert refusal(local)[0] == Refusal.BAD_REPLY


def test_a_task_that_the_site_did_not_agree_to_is_refused(local):
    local.federation = federation_of(local.grid, tiny_plan(task="idh"), local.folder)
    assert refusal(local)[0] == Refusal.TASK


def test_an_incompatible_coordinator_is_refused_with_both_versions(local, monkeypatch):
    monkeypatch.setattr(wire, "VERSION", "9.4.0")
    code, told = refusal(local)
    assert code == Refusal.VERSION
    assert "9.4.0" in told
    assert VERSION in told


@pytest.mark.parametrize(("old", "new"), [('"survey"', '"run_code"'), ('"test"', '"another"')])
def test_an_unknown_request_or_study_is_refused(local, monkeypatch, old, new):
    pack = wire.pack

    def tampered(head, arrays=None):
        content = pack(head, arrays)
        content["head"]["json"] = content["head"]["json"].replace(old, new, 1)
        return content

    monkeypatch.setattr(wire, "pack", tampered)
    assert refusal(local)[0] == Refusal.BAD_REQUEST
