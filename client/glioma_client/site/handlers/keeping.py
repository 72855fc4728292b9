"""Accepting the parts of the model that prepare this site's patients."""

import numpy as np

from glioma_client.site.handlers.survey import usual_features
from glioma_client.site.refusal import RefusedError
from glioma_client.site.state import Site
from glioma_client.slides.features import difference
from glioma_common.arrays import Arrays
from glioma_common.encoder_spec import EncoderSpec
from glioma_common.requests.survey import (
    CheckFeatures,
    Keep,
)
from glioma_common.wire import Refusal


def check_features(site: Site, request: CheckFeatures, arrays: Arrays) -> Arrays:
    if (own := usual_features(site)) and (fault := difference(own, request.wanted, "the study")):
        raise RefusedError(
            Refusal.FEATURES, f"This site's slides have {fault}. Use the study's encoder."
        )
    return {"sites": np.array(1)}


def keep(site: Site, request: Keep, arrays: Arrays) -> Arrays:
    if wanted := request.manifest.feature_files:
        check_features(site, CheckFeatures(wanted=wanted), {})
    if spec := request.manifest.encoder:
        _refuse_too_large(site, spec)
    site.keep(site.model(request.manifest, arrays))
    return {"sites": np.array(1)}


def _refuse_too_large(site: Site, spec: EncoderSpec) -> None:
    """Counted on a device that holds no values, before any memory is spent."""
    import torch

    from glioma_common.networks.encoder import timm_network

    with torch.device("meta"):
        network = timm_network(spec.architecture, spec.arguments)
    weights = sum(parameter.numel() for parameter in network.parameters())
    if objection := site.policy.objection_to(most_weights=weights):
        raise RefusedError(
            Refusal.POLICY, f"The encoder goes beyond {site.home.policy}: {objection}."
        )
