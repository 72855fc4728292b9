"""Hand the finished model to every site."""

from glioma_common.requests import Deliver
from glioma_common.terminal import say
from glioma_server.federation.verb import Federation
from glioma_server.study.state import Study


def delivery(study: Study, federation: Federation) -> None:
    total = federation.sum(Deliver(manifest=study.model.manifest), study.model.predictor_arrays())
    say(f"  sites that have the model: {total['sites']}")
