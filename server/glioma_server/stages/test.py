"""Count the finished model's answers on the test patients, whom no other stage sees."""

from glioma_common.arrays import prefixed
from glioma_common.requests.results import CountTest
from glioma_common.results import anyone_counted
from glioma_server.federation.verb import Federation
from glioma_server.stages.skip import NothingToLearnError, SkipStage
from glioma_server.study.state import Study


def test(study: Study, federation: Federation) -> None:
    manifest = study.model.manifest
    if not (manifest.segmenter or manifest.predictors()):
        reasons = "".join(f"\n  {stage}: {why}" for stage, why in study.record.skipped.items())
        raise NothingToLearnError(f"No predictor could be trained.{reasons}")
    total = federation.sum(CountTest(manifest=manifest), study.model.predictor_arrays())
    if not anyone_counted(total):
        raise SkipStage("no site has a labelled test patient")
    study.totals |= prefixed("test", total)
