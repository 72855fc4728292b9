"""Estimating the missing labels of this site's training patients. Only counts leave."""

from glioma_client.cohort.patient import Patient
from glioma_client.cohort.spreadsheets import write_rows
from glioma_client.learning.estimation import estimate_for_scans, relative_confidence
from glioma_client.learning.slice_cnn import usable
from glioma_client.mri.scan import Scan
from glioma_client.site.estimates import ESTIMATES_SHEET, Label, save_estimates
from glioma_client.site.state import Site
from glioma_common.arrays import Arrays, zeros
from glioma_common.requests.semi_supervised import Propagate, WithGraph
from glioma_common.terminal import say

_NOTE = "Model-labelled, not a diagnosis."


def propagate(site: Site, request: Propagate, weights: Arrays) -> Arrays:
    reply = zeros(request.reply_layout(site.classes, weights))
    nodes = graph_nodes(site, request)
    known = [patient.label for patient, _ in nodes]
    labels, rows, classes = {}, [], site.terms.task.classes
    if None in known:
        found, by_cnn = estimate_for_scans(request, weights, [scan for _, scan in nodes], known)
        relative = relative_confidence(found, known)
        for index, (patient, _) in enumerate(nodes):
            if patient.label is not None:
                continue
            label, confidence = int(found.labels[index]), float(found.confidence[index])
            reply["estimated" if label >= 0 else "abstained"] += 1
            if label >= 0:
                weight = float(relative[index]) if request.settings.confidence_weights else 1
                labels[patient.case.id] = Label(label=label, weight=weight)
            rows.append(
                {
                    "id": patient.case.id,
                    "estimated": classes[label] if label >= 0 else "",
                    "confidence": f"{confidence:.3f}",
                    "slice_cnn": classes[by_cnn[index]],
                    "note": _NOTE if label >= 0 else "No label reached this patient.",
                }
            )
        say(f"Estimated {len(labels)} labels: {site.folder / ESTIMATES_SHEET}")
    write_rows(site.folder / ESTIMATES_SHEET, rows)
    save_estimates(site, labels)
    return reply


def graph_nodes(site: Site, request: WithGraph) -> list[tuple[Patient, Scan]]:
    return [(patient, scan) for patient, scan in site.scans("train") if usable(scan, request.spec)]
