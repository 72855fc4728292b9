"""Stored replies: a request is never worked on twice, and a statistic changes only in bulk."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, digest_of
from glioma_common.checkpoints import load_checkpoint, save_checkpoint
from glioma_common.requests import CountTest, Order
from glioma_common.schema import Stored
from glioma_common.terminal import say
from glioma_common.version import VERSION


class _Last(Stored):
    sum: str


class _Statistic(Stored):
    patients: dict[str, str]
    """A digest of each patient who could contribute."""


def reply_once(
    site: Site, order: Order, arrays: Arrays, sum: str, work: Callable[[], Arrays]
) -> Arrays:
    if order.request.statistic_of:
        return _statistic(site, order, arrays, work)
    path = site.folder / "last-reply.safetensors"
    if (stored := load_checkpoint(path, _Last)) and stored[0].sum == sum:
        return stored[1]
    save_checkpoint(path, _Last(sum=sum), reply := work())
    return reply


def _statistic(site: Site, order: Order, arrays: Arrays, work: Callable[[], Arrays]) -> Arrays:
    """The difference between two replies shows the patients who have changed in between."""
    path, now = _path(site, order, arrays), site.fingerprints(order.request.statistic_of)
    if stored := load_checkpoint(path, _Statistic):
        changed = {patient for patient, _ in now.items() ^ stored[0].patients.items()}
        if len(changed) < site.policy.fewest_patients:
            if changed:
                say(
                    f"{len(changed)} patients, such as {min(changed)}, have changed since this "
                    "site gave these counts, so it gives the old ones again. New ones would show "
                    f"those patients, until {site.policy.fewest_patients} have changed."
                )
            return stored[1]
    save_checkpoint(path, _Statistic(patients=now), reply := work())
    return reply


def _path(site: Site, order: Order, arrays: Arrays) -> Path:
    """The same in every study, which could otherwise ask what an earlier one was told."""
    # The test also writes this study's report.
    study = order.terms.study * isinstance(order.request, CountTest)
    terms = order.terms.model_dump_json(exclude={"study", "seed", "split"})
    request = f"{order.request.model_dump_json()}/{digest_of(arrays)}"
    key = f"{VERSION}/{study}/{terms}/{order.kept}/{request}"
    return site.home.folder / "statistics" / hashlib.sha256(key.encode()).hexdigest()
