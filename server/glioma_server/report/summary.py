"""The results as a table in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from glioma_common.terminal import RESEARCH_ONLY, say
from glioma_server.report.results import Results

_COLUMNS = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}


def show_results(results: Results) -> None:
    source = "SYNTHETIC patients" if results["synthetic"] else "patients"
    if results["test"]:
        show_scores(f"{results['task']} on test {source}, with 95% intervals", results["test"])
    for stage, reason in results["skipped"].items():
        say(f"Skipped {stage}: {reason}.")
    if "fusion" not in results["skipped"]:
        say("Fusion threshold {threshold:.2f}: {reason}.".format_map(results["fusion"]))
    say(RESEARCH_ONLY)


def show_scores(title: str, rows: Results) -> None:
    table = Table("", "n", *_COLUMNS.values(), box=box.SIMPLE_HEAD, pad_edge=False)
    for name, scores in rows.items():
        table.add_row(name, str(scores["n"]), *(_cell(scores, metric) for metric in _COLUMNS))
    say(f"\n{title}")
    Console(markup=False, highlight=False, width=120).print(table)


def _cell(scores: Results, metric: str) -> str:
    if scores[metric] is None:
        return "-"
    low, high = scores["intervals"][metric]
    return f"{scores[metric]:.2f} ({low:.2f}-{high:.2f})"
