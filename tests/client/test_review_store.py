from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glioma_client.cohort.patient import FEWEST_PATIENTS as FEWEST
from glioma_client.review.privacy import Kind, Reason, next_release
from glioma_client.review.store import Prototype, Reviews, StaleSelectionError
from glioma_client.review.summary import summarise
from glioma_common.errors import GliomaError

CLASSES = ("astrocytoma", "oligodendroglioma", "glioblastoma")
IRRELEVANT = len(CLASSES)


def prototype(number, **changes):
    values = {
        "patient": f"P{number}",
        "slide": Path(f"P{number}/slide.svs"),
        "patch": 0,
        "place": (0, 0),
        "side_px": 224,
        "mpp": None,
        "pictured": True,
        "label": 0,
        "proposed": 0,
    }
    return Prototype(**values | changes)


OFFER = [prototype(number) for number in range(4 * FEWEST)]


@pytest.fixture
def reviews(tmp_path):
    reviews = Reviews(tmp_path / "study")
    reviews.offer(CLASSES, OFFER, awaited=True)
    return reviews


def decide(reviews, prototypes, decision):
    reviews.decide(reviews.read().selection, {p.key: decision for p in prototypes})


@st.composite
def reviews_in_rounds(draw):
    patients = draw(st.text("abcde", min_size=6, max_size=14))
    rows = {"min_size": len(patients), "max_size": len(patients)}
    proposed = draw(st.lists(st.integers(0, 1), **rows))
    rounds = st.lists(st.lists(st.sampled_from([0, 1, 2, None]), **rows), min_size=1, max_size=4)
    return patients, proposed, draw(rounds), draw(st.integers(1, 3))


@settings(max_examples=150)
@given(reviews_in_rounds())
def test_no_sum_and_no_difference_of_two_rests_on_too_few_patients(review):
    patients, proposed, rounds, fewest = review
    history = [proposed]
    for wanted in rounds:
        last = history[-1]
        assignment, holds = next_release(patients, history, wanted, fewest)
        history.append(assignment)
        held = {row for hold in holds for row in hold.rows}
        assert assignment == [last[r] if r in held else wanted[r] for r in range(len(last))]
        assert next_release(patients, history, wanted, fewest).assignment == assignment
        assert fewest > 1 or assignment == wanted
        changes = list(zip(patients, last, assignment, strict=True))
        for kind in {(old, new) for _, old, new in changes if old != new}:
            assert len({p for p, old, new in changes if (old, new) == kind}) >= fewest
            for label in set(kind) - {None}:
                assert not 0 < len({p for p, _, new in changes if new == label}) < fewest
    for one, other in combinations(history, 2):
        for label in range(3):
            pairs = zip(patients, one, other, strict=True)
            assert not 0 < len({p for p, a, b in pairs if (a == label) != (b == label)}) < fewest


@pytest.mark.parametrize(
    ("patients", "history", "wanted", "reason"),
    [
        ("aabc", [[0, 0, 0, 0]], [None, None, 0, 0], Reason.FEW_PATIENTS),
        ("abcc", [[0, 0, 0, 0]], [1, 1, 0, 0], Reason.THIN_CLASS),
        ("abcde", [[0] * 5, [None] * 3 + [0, 0]], [0, 0, None, 0, 0], Reason.NEAR_EARLIER_SUM),
    ],
)
def test_a_revealing_change_is_held_back(patients, history, wanted, reason):
    assignment, (hold,) = next_release(patients, history, wanted, 2)
    assert (assignment, hold.reason) == (history[-1], reason)


def test_kinds_are_counted_apart():
    _, holds = next_release("abcd", [[0] * 4], [None, 1, 0, 0], 2)
    assert [hold.kind for hold in holds] == [Kind(0, None), Kind(0, 1)]


@pytest.mark.parametrize("wanted", [[None, None, None, 1, 1], [None, None, 0, 0, 0]])
def test_a_class_may_be_emptied_or_refilled_by_another_kind(wanted):
    assert next_release("abcde", [[0, 0, 0, 1, 1]], wanted, 2) == (wanted, [])


@pytest.mark.parametrize(("decision", "label"), [("drop", None), ("irrelevant", 3), (2, 2)])
def test_decisions_are_released_once_enough_patients_share_them(reviews, decision, label):
    decide(reviews, OFFER[: FEWEST - 1], decision)
    assert not reviews.has_news()
    assert reviews.release() == [0] * len(OFFER)
    assert summarise(reviews.read()).cards[0].status == "held"

    decide(reviews, OFFER[:FEWEST], decision)
    assert reviews.has_news()
    assert summarise(reviews.read()).cards[0].status == "ready"
    assert reviews.release() == reviews.release() == [label] * FEWEST + [0] * 3 * FEWEST
    assert not Reviews(reviews.path.parent).has_news()
    assert summarise(reviews.read()).cards[0].status == "sent"


def test_the_same_offer_again_remembers_the_release_and_the_finish(reviews):
    decide(reviews, OFFER[:FEWEST], "drop")
    assert not reviews.finished()
    reviews.finish(reviews.read().selection)
    released = reviews.release()
    decide(reviews, OFFER[:1], None)
    moved = [p.model_copy(update={"slide": "moved" / p.slide}) for p in OFFER]
    reviews.offer(CLASSES, moved, awaited=False)
    assert reviews.finished()
    assert reviews.release() == released


def test_decisions_outlast_a_new_selection_but_an_old_page_is_refused(reviews):
    old = reviews.read().selection
    decide(reviews, OFFER[:FEWEST], 2)
    reviews.finish(old)
    reviews.offer(CLASSES, OFFER[FEWEST:], awaited=True)
    assert not reviews.finished()
    with pytest.raises(StaleSelectionError):
        reviews.decide(old, {OFFER[-1].key: "drop"})
    with pytest.raises(StaleSelectionError):
        reviews.finish(old)

    renumbered = [p.model_copy(update={"patch": 7}) for p in reversed(OFFER)]
    reviews.offer(["astrocytoma", "glioblastoma"], renumbered, awaited=True)
    assert reviews.release() == [0] * 3 * FEWEST + [1] * FEWEST


def test_keep_overrules_the_model(reviews):
    common = [prototype(number, proposed=IRRELEVANT) for number in range(FEWEST)]
    reviews.offer(CLASSES, common, awaited=False)
    assert reviews.release() == [IRRELEVANT] * FEWEST
    decide(reviews, common, "keep")
    assert reviews.release() == [0] * FEWEST


def test_nothing_to_look_at_counts_as_finished(tmp_path):
    reviews = Reviews(tmp_path)
    assert reviews.finished() and not reviews.has_news()
    reviews.offer(CLASSES, [prototype(0, pictured=False, place=None)], awaited=True)
    assert reviews.finished()


@pytest.mark.parametrize("wrong", [{"unknown": "drop"}, {OFFER[1].key: 3}, {OFFER[1].key: -1}])
def test_a_wrong_decision_saves_nothing(reviews, wrong):
    with pytest.raises(GliomaError):
        reviews.decide(reviews.read().selection, {OFFER[0].key: "drop"} | wrong)
    assert reviews.read().decisions == {}


def test_writers_at_the_same_time_lose_nothing_and_stay_private(reviews):
    def work(one):
        own = Reviews(reviews.path.parent)
        decide(own, [one], "drop")
        own.offer(CLASSES, OFFER, awaited=True)
        own.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, OFFER))
    assert reviews.release() == [None] * len(OFFER)
    assert not any(path.stat().st_mode & 0o077 for path in reviews.path.parent.iterdir())
