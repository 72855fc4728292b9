import pytest
from hypothesis import given
from hypothesis import strategies as st

from glioma_client.site.audit import audit
from glioma_client.site.ledger import Ledger, Release
from glioma_common.errors import GliomaError


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    ledger = Ledger(tmp_path_factory.mktemp("home"))
    for number in range(5):
        ledger.record(Release(study="s", what="masked reply", patients=number, sha256="ab"))
    return ledger.path, ledger.path.read_bytes()


def count(path, content):
    path.write_bytes(content)
    return len(list(Ledger(path.parent).read()))


@given(st.data())
def test_any_changed_byte_is_detected(written, data):
    path, content = written
    at = data.draw(st.integers(0, len(content) - 1))
    edited = (
        content[:at] + bytes([content[at] ^ data.draw(st.integers(1, 127))]) + content[at + 1 :]
    )
    with pytest.raises(GliomaError, match="has been edited"):
        count(path, edited)


@pytest.mark.parametrize("order", [[1, 2, 3, 4], [0, 1, 3, 4], [0, 1, 2, 3], [0, 2, 1, 3, 4], []])
def test_a_removed_or_moved_line_is_detected(written, order):
    path, content = written
    lines = content.splitlines(keepends=True)
    with pytest.raises(GliomaError, match="has been edited"):
        count(path, b"".join(lines[index] for index in order))


def test_a_line_cut_short_by_a_crash_is_dropped(tmp_path):
    release = Release(study="s", what="greeting", sha256="ab")
    Ledger(tmp_path).record(release)
    ledger = Ledger(tmp_path)
    assert count(ledger.path, ledger.path.read_bytes() + b'{"time": "20') == 1
    list(ledger.read())
    ledger.record(release)
    assert len(list(Ledger(tmp_path).read())) == 2


def test_every_reply_of_a_study_is_on_record_and_audited(trained, capsys):
    home = trained.sites["site-1"].home
    sent = [m for m in trained.grid.sent if trained.grid.site_of(m) == "site-1"]
    assert len(list(Ledger(home.folder).read())) == len(sent)
    audit(home)
    said = capsys.readouterr().out
    assert "masked replies with changes to a network's weights" in said
    assert "each over at least 3 of the sites site-1, site-2, site-3" in said
    assert "The ledger is intact" in said
