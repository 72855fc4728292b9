"""Making synthetic patients, and keeping those whose propagated label is their source's."""

import numpy as np

from glioma_client.learning.estimation import estimate_for_scans
from glioma_client.learning.synthesis import synthesise
from glioma_client.mri.contact_sheet import write_contact_sheet
from glioma_client.site.estimates import training_labels
from glioma_client.site.handlers.propagation import graph_nodes
from glioma_client.site.state import Site
from glioma_client.site.synthetic import CONTACT_SHEET, SyntheticPatients
from glioma_common.arrays import Arrays, under
from glioma_common.networks.table import build_network
from glioma_common.requests.semi_supervised import Synthesise
from glioma_common.terminal import say


def make_synthetic_patients(site: Site, request: Synthesise, arrays: Arrays) -> Arrays:
    generators = build_network(request.gan, under("generators", arrays)).eval()
    real = graph_nodes(site, request)
    labels = {p.case.id: k.label for k, p in training_labels(site, estimated=request.estimated)}
    store = SyntheticPatients(site.work)
    store.clear()
    made = {
        source: store.add(patient.case.id, synthetic)
        for source, (patient, scan) in enumerate(real)
        if patient.case.id in labels and (synthetic := synthesise(generators, scan, request.gan))
    }
    kept = []
    if made:
        found, _ = estimate_for_scans(
            request,
            under("slice_cnn", arrays),
            [*(scan for _, scan in real), *made.values()],
            [*(patient.label for patient, _ in real), *(None for _ in made)],
            np.array([*range(len(real)), *made]) if request.apart_from_source else None,
        )
        for source, label in zip(made, found.labels[len(real) :], strict=True):
            if label == labels[patient_id := real[source][0].case.id]:
                kept.append(patient_id)
        sheet = site.folder / CONTACT_SHEET
        write_contact_sheet(sheet, [(real[source][1], scan) for source, scan in made.items()])
        say(f"Kept {len(kept)} of {len(made)} synthetic patients. Some are pictured in {sheet}")
    store.keep(kept)
    return {"made": np.array(len(made), np.int64), "kept": np.array(len(kept), np.int64)}
