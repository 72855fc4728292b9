"""One handler for each kind of request."""

from collections.abc import Callable
from typing import Any

from glioma_client.site.handlers import (
    descriptors,
    gan,
    propagation,
    prototypes,
    results,
    slice_cnn,
    survey,
    synthesis,
)
from glioma_client.site.state import Site
from glioma_common import requests
from glioma_common.arrays import Arrays

HANDLERS: dict[type[requests.Request], Callable[[Site, Any, Arrays], Arrays]] = {
    requests.Survey: survey.survey,
    requests.TrainSliceCnn: slice_cnn.train_slice_cnn,
    requests.CompareSliceCnns: slice_cnn.compare_slice_cnns,
    requests.Propagate: propagation.propagate,
    requests.TrainGan: gan.train_gan,
    requests.ScoreGenerators: gan.score_generators,
    requests.Synthesise: synthesis.make_synthetic_patients,
    requests.SumMoments: descriptors.sum_moments,
    requests.SumGradients: descriptors.sum_gradients,
    requests.ComparePenalties: descriptors.compare_penalties,
    requests.CompareMixtures: results.compare_mixtures,
    requests.SumPrototypes: prototypes.sum_prototypes,
    requests.CountFusion: results.count_fusion,
    requests.CountTest: results.count_test,
    requests.Deliver: results.deliver,
}
