"""The masked sum, with real sites' apps, keys and ledgers, over a line that fails on purpose."""

import random
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glioma_client.site import releases
from glioma_client.site.handlers.table import HANDLERS
from glioma_client.site.home import Home
from glioma_client.site.policy import Policy, write_policy
from glioma_common import wire
from glioma_common.errors import GliomaError
from glioma_common.messages import Ask, Call, Seeds, Unmask
from glioma_common.parts import Part
from glioma_common.requests.prototypes import SumPrototypes
from glioma_common.secure.fixed_point import decode, encode, step_of
from glioma_server.federation import masked_sum
from glioma_server.federation.update_rules import update_rule
from glioma_server.federation.verb import BadSumError, WithheldError
from glioma_server.stages.rounds import apply_update
from support.local import LocalGrid, OverheardApp, federation_of, tiny_plan

PLAN = tiny_plan(federation={"deadline_minutes": 1e-6})
REQUEST = SumPrototypes(width=500)
LAYOUT = REQUEST.reply_layout(3, {})


def own_reply(site, width=REQUEST.width):
    chance = np.random.default_rng(zlib.crc32(site.encode()))
    sums = chance.normal(size=(4, width)) * 10.0 ** chance.integers(-6, 4, size=(4, 1))
    return {"sums": sums, "counts": chance.integers(10**9, size=4), "patients": np.full(4, 2)}


class Sites:
    def __init__(self, folder, count):
        self.folder, self.worked, self.changes = folder, Counter(), {}
        (folder / "data" / "p").mkdir(parents=True)
        (folder / "data" / "p" / "p.h5").touch()
        self.apps = {name: self.started(name) for name in (f"s{n:02}" for n in range(count))}
        self._patches = [
            mock.patch.dict(HANDLERS, {SumPrototypes: self._work}),
            mock.patch.object(masked_sum, "SECONDS_FOR_OTHER_SEEDS", 0),
        ]

    def __enter__(self):
        for patch in self._patches:
            patch.start()
        return self

    def __exit__(self, *_):
        for patch in self._patches:
            patch.stop()

    def started(self, name):
        return OverheardApp(Home(self.folder / name), name, PLAN.task, self.folder / "data")

    def federation(self, grid=None, journal="journal", **options):
        return federation_of(grid or LocalGrid(self.apps), PLAN, self.folder / journal, **options)

    def _work(self, site, request, arrays):
        self.worked[(name := site.membership.site), request.width] += 1
        return own_reply(name, request.width) | self.changes.get(name, {})


class Crash(BaseException):
    pass


class FaultyGrid(LocalGrid):
    """Each message may meet a fault. Replies that come too late are still overheard."""

    def __init__(self, sites, chance, faults):
        super().__init__(sites.apps)
        self.sites, self.chance, self.faults, self.stalled = sites, chance, faults, {}

    def fault(self):
        if self.faults and self.chance.random() < 1.5 / len(self.apps):
            self.faults -= 1
            return self.chance.choice(["stall", "late", "restart before", "restart after", "crash"])
        return None

    def deliver(self, message):
        fault, site = self.fault(), self.site_of(message)
        if fault == "restart before":
            self.apps[site] = self.sites.started(site)
        if fault != "stall":
            super().deliver(message)
        if fault == "restart after":
            self.apps[site] = self.sites.started(site)
            super().deliver(message)
        if fault in ("stall", "late"):
            self.stalled[message.metadata.message_id] = [message, self.chance.randint(2, 6)]
        if fault == "crash":
            raise Crash

    def pull_messages(self, message_ids):
        for name in self.stalled.keys() & set(message_ids):
            self.stalled[name][1] -= 1
            if not self.stalled[name][1]:
                super().deliver(self.stalled.pop(name)[0])
        return super().pull_messages([name for name in message_ids if name not in self.stalled])

    def withdraw(self, message_id):
        if message_id in self.stalled and self.chance.random() < 0.5:
            super().deliver(self.stalled.pop(message_id)[0])

    def readable(self):
        """For each sum, the rosters whose seeds any site has ever given."""
        rosters = {}
        for message in self.sent:
            call, reply = wire.head_of(message.content, Call).message, None
            if isinstance(call, Unmask):
                reply = self.received.get(message.metadata.message_id)
            if reply and reply.has_content() and wire.head_of(reply.content, Seeds).seeds:
                rosters.setdefault(call.attempt.sum, set()).add(tuple(call.attempt.roster))
        return rosters


@settings(max_examples=20)
@given(st.sampled_from([3, 4, 4, 5, 5, 7, 20]), st.integers(0, 10**6))
def test_masked_sums_equal_plain_ones_whatever_fails_and_none_is_read_twice(count, seed):
    with tempfile.TemporaryDirectory() as folder, Sites(Path(folder), count) as sites:
        grid, totals = FaultyGrid(sites, random.Random(seed), faults=8), []
        while len(totals) < 2:
            federation = sites.federation(grid, watch=lambda *_: None)
            try:
                # As a stage does after a restart, it asks all of its requests again.
                totals = [federation.sum(SumPrototypes(width=width)) for width in (3, 4)]
            except Crash:
                continue
        rosters = list(grid.readable().values())
        assert [len(each) for each in rosters] == [1, 1]
        for total, (roster,), width in zip(totals, rosters, (3, 4), strict=True):
            assert len(roster) >= max(3, count // 2 + 1)
            plain = [own_reply(site, width) for site in roster]
            assert total["counts"].tolist() == sum(reply["counts"] for reply in plain).tolist()
            error = np.abs(total["sums"] - sum(reply["sums"] for reply in plain)).max()
            assert error <= len(roster) * step_of(LAYOUT["sums"]) + 1e-11
        assert set(sites.worked.values()) == {1}


@pytest.fixture
def sites(tmp_path):
    with Sites(tmp_path, 4) as four:
        yield four


def test_what_the_coordinator_receives_of_one_site_is_noise(sites):
    grid = LocalGrid(sites.apps)
    sites.federation(grid).sum(request := SumPrototypes(width=8000))
    layout = request.reply_layout(3, {})
    calls = [
        (wire.head_of(m.content, Call).message, m) for m in grid.sent if grid.site_of(m) == "s00"
    ]
    upload, seeds = (
        next(grid.received[m.metadata.message_id].content for c, m in calls if isinstance(c, kind))
        for kind in (Ask, Unmask)
    )
    masked, plain = wire.arrays_of(upload)["masked"], own_reply("s00", 8000)
    # Even once the coordinator has been given the site's own seed, and takes that mask off.
    stripped = masked.copy()
    releases.add_mask(
        stripped, bytes.fromhex(wire.head_of(seeds, Seeds).seeds["s00"]), subtract=True
    )
    for vector in (masked, stripped):
        seen = decode(vector, layout)["sums"]
        for row in range(4):
            assert abs(np.corrcoef(seen[row], plain["sums"][row])[0, 1]) < 0.06
        same_bits = np.unpackbits((vector ^ encode(plain, layout)).view(np.uint8)).reshape(-1, 64)
        assert np.abs(same_bits.mean(0) - 0.5).max() < 0.02


def test_a_sum_that_was_read_is_never_read_for_other_sites_even_after_a_restart(sites):
    sites.federation().sum(REQUEST)
    three = {name: sites.started(name) for name in list(sites.apps)[:3]}
    with pytest.raises(GliomaError, match="has already let this sum be read for other sites"):
        sites.federation(LocalGrid(three), journal="forgotten").sum(REQUEST)


def test_seeds_are_refused_unless_every_site_has_uploaded(sites):
    grid = LocalGrid(sites.apps)
    sites.federation(grid).sum(REQUEST)
    unmask = wire.head_of(grid.sent[-1].content, Call).message
    app, fewer = sites.apps["s03"], dict(list(unmask.attempt.roster.items())[1:])
    for forged in (
        {"notes": {site: note for site, note in unmask.notes.items() if site != "s00"}},
        {"attempt": unmask.attempt.model_copy(update={"roster": fewer, "sum": "0" * 64})},
    ):
        with pytest.raises(GliomaError, match="missing or forged"):
            app._releases.seeds(unmask.model_copy(update=forged))


@pytest.mark.parametrize(
    "change",
    [
        {"sums": np.full((4, 500), np.nan)},
        {"sums": np.full((4, 500), 1e30)},
        {"sums": np.ones((1, 500))},
        {"counts": np.array([1.0, 2, 3, 4])},
        {"counts": np.array([1, -2, 3, 4])},
    ],
)
def test_a_bad_reply_is_never_clipped_and_the_others_go_on_without_its_site(sites, change):
    sites.changes["s01"] = change
    total = (federation := sites.federation()).sum(REQUEST)
    assert total["patients"].tolist() == [6] * 4
    assert "not finite or out of range" in federation.minutes.absences["s01"]
    sites.changes["s02"] = change
    federation.begin("next")
    with pytest.raises(GliomaError, match=r"The site s0[12] withheld a result"):
        federation.sum(REQUEST)


def test_the_coordinator_checks_the_sum(sites, monkeypatch):
    monkeypatch.setattr(releases, "encode", lambda *reply: encode(*reply) << np.uint64(20))
    with pytest.raises(BadSumError, match="has values outside"):
        sites.federation().sum(REQUEST)


def test_a_part_with_too_few_behind_it_is_withheld_until_its_holders_consent(sites):
    # Two sites hold the second class, and four patients the third.
    for name, patients in zip(
        sites.apps, ([2, 9, 1, 0], [2, 9, 1, 0], [2, 0, 1, 0], [2, 0, 1, 0]), strict=True
    ):
        sites.changes[name] = {"patients": np.array(patients)}
    total = (federation := sites.federation()).sum(REQUEST)
    assert total["sums"].any(1).tolist() == [True, False, False, True]
    assert "fewest_sites" in federation.minutes.withheld["the prototypes of oligodendroglioma"]

    for holder in ("s00", "s01"):
        write_policy(sites.folder / holder / "policy.toml", Policy(fewest_sites=2))
        sites.apps[holder] = sites.started(holder)
    federation.begin("next")
    assert federation.sum(REQUEST)["patients"].tolist() == [8, 18, 0, 0]


def test_a_whole_sum_with_too_few_behind_it_is_not_read(sites, monkeypatch):
    monkeypatch.setattr(SumPrototypes, "parts", lambda *_: {"it": Part(("patients", ...))})
    sites.changes = dict.fromkeys(["s00", "s01"], {"patients": np.zeros(4, int)})  # noqa: RUF024
    grid = FaultyGrid(sites, random.Random(), faults=0)
    with pytest.raises(WithheldError, match="fewer than 3 sites or 5 patients stand behind it"):
        sites.federation(grid).sum(REQUEST)
    assert not grid.readable()


def test_each_group_is_averaged_over_its_own_patients():
    weights = {name: np.float32([1]) for name in ("head.w", "parts.t2.w", "parts.t1.w")}
    total = {
        "update/head.w": np.array([30.0]),
        "update/parts.t2.w": np.array([30.0]),
        "update/parts.t1.w": np.array([0.0]),
        "patients/shared": np.array(30),
        "patients/t2": np.array(10),
        "patients/t1": np.array(0),
    }
    moved, memory = apply_update(weights, {}, total, update_rule("fedavg"))
    assert (moved, memory) == ({"head.w": 2, "parts.t2.w": 4, "parts.t1.w": 1}, {})
    moved, memory = apply_update(weights, {}, total, update_rule("fedavgm"))
    assert apply_update(moved, memory, total, update_rule("fedavgm"))[0]["head.w"] == 3.5
