"""Tables 1 and 2 and Figure 4 of the LaD-ProtoNet paper, from each method's figures over seeds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from data_pipeline import files
from experiments.reports import intervals

Figures = Mapping[str, Any]

_TEST = {"map": "mAP", "auc": "AUC", "f1": "F1"}
_VALIDATION = {f"validation_{name}": f"Validation {title}" for name, title in _TEST.items()}
_EXTRA = {"map_gain": "mAP over one-vs-rest", "mistake_distance": "Mistake distance"}


def markdown(outcome: Mapping[str, Figures], betas: Mapping[str, float]) -> str:
    """`betas` names the methods that have both LaD and Ti."""
    comparison = {"baseline": "Baseline", "one_vs_rest": "One-vs-rest"}
    comparison |= {name: f"LaD-ProtoNet, β = {beta:g}" for name, beta in betas.items()}
    ablation = {"lad": "LaD alone", "ti": "Ti alone", "beta15": "Both"}
    any_method = next(iter(outcome.values()))
    note = (
        f"Means and 95% intervals over {len(any_method['map']['seeds'])} seed(s), in percent, on the test classes "
        "unless marked. Mistake distance counts the taxonomy's edges from a query's top wrong label to the truth"
    )
    if chance := any_method.get("chance_distance"):
        note += f"; a wrong label picked at random scores {chance['mean']:.2f}"
    tables = [
        _table("Table 1. The methods", comparison, _VALIDATION | _TEST | _EXTRA, outcome),
        _table("Table 2. The ablation, at β = 15", ablation, _TEST | _EXTRA, outcome),
    ]
    return "\n\n".join([f"{note}.", *filter(None, tables)]) + "\n"


def draw_beta_curve(by_beta: Mapping[float, Figures], path: Path) -> None:
    panels = {"validation_map": "Validation mAP (%)", "map": "Test mAP (%)", "mistake_distance": "Mistake distance"}
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        points = {beta: figures[name] for beta, figures in by_beta.items() if name in figures}
        means, widths = ([point[key] or 0 for point in points.values()] for key in ("mean", "ci95"))
        axes.errorbar(list(points), means, widths, marker="o", capsize=3)
        axes.set_xscale("symlog", linthresh=0.5)
        axes.set_xticks(list(points), [f"{beta:g}" for beta in points])
        axes.minorticks_off()
        axes.set(xlabel="β", title=title)
    with files.replacing(path) as partial:
        figure.savefig(partial, dpi=100)


def _table(title: str, rows: Mapping[str, str], columns: Mapping[str, str], outcome: Mapping[str, Figures]) -> str:
    def cell(figures: Figures, name: str) -> str:
        options: dict[str, Any] = {"difference": name == "map_gain", "decimals": 2 if "distance" in name else 1}
        return intervals.as_text(figures[name], **options) if name in figures else ""

    body = [[text, *(cell(outcome[row], name) for name in columns)] for row, text in rows.items() if row in outcome]
    return f"{title}\n\n{intervals.table(['Method', *columns.values()], body)}" if body else ""
