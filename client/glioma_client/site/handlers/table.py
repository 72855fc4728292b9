"""One handler for each kind of request."""

from collections.abc import Callable
from typing import Any

from glioma_client.site.handlers import (
    gan,
    linear,
    propagation,
    prototypes,
    results,
    segmenter,
    slice_cnn,
    slides,
    survey,
    synthesis,
    volume_cnn,
)
from glioma_client.site.state import Site
from glioma_common import requests
from glioma_common.arrays import Arrays

HANDLERS: dict[type[requests.Request], Callable[[Site, Any, Arrays], Arrays]] = {
    requests.Survey: survey.survey,
    requests.MeasureSpeed: survey.measure_speed,
    requests.CheckFeatures: survey.check_features,
    requests.Keep: survey.keep,
    requests.TrainSegmenter: segmenter.train_segmenter,
    requests.TrainSliceCnn: slice_cnn.train_slice_cnn,
    requests.CompareSliceCnns: slice_cnn.compare_slice_cnns,
    requests.Propagate: propagation.propagate,
    requests.TrainGan: gan.train_gan,
    requests.ScoreGenerators: gan.score_generators,
    requests.Synthesise: synthesis.make_synthetic_patients,
    requests.TrainVolumeCnn: volume_cnn.train_volume_cnn,
    requests.TrainEncoder: slides.train_encoder,
    requests.TrainOnBags: slides.train_on_bags,
    requests.SumMoments: linear.sum_moments,
    requests.SumGradients: linear.sum_gradients,
    requests.ComparePenalties: linear.compare_penalties,
    requests.CompareMixtures: results.compare_mixtures,
    requests.SelectPrototypes: prototypes.select,
    requests.CountReviews: prototypes.count_reviews,
    requests.SumPrototypes: prototypes.sum_prototypes,
    requests.CountFusion: results.count_fusion,
    requests.CountTest: results.count_test,
    requests.Deliver: results.deliver,
}
