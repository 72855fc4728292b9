"""One handler for each kind of request."""

from collections.abc import Callable
from typing import Any

from glioma_client.site.handlers import prototypes, results, slice_cnn, survey
from glioma_client.site.state import Site
from glioma_common import requests
from glioma_common.arrays import Arrays

HANDLERS: dict[type[requests.Request], Callable[[Site, Any, Arrays], Arrays]] = {
    requests.Survey: survey.survey,
    requests.TrainSliceCnn: slice_cnn.train_slice_cnn,
    requests.SumPrototypes: prototypes.sum_prototypes,
    requests.CountFusion: results.count_fusion,
    requests.CountTest: results.count_test,
    requests.Deliver: results.deliver,
}
