"""A likelihood as it is stored and as it is printed: always with its method and uncertainty."""

from typing import Any

from bmjax.inference.evaluation import Evaluation


def fields(evaluation: Evaluation) -> dict[str, Any]:
    values: dict[str, Any] = {
        "method": evaluation.method,
        "row_standard_error": evaluation.row_standard_error,
    }
    if evaluation.method != "exact":
        values["standard_error"] = evaluation.standard_error
        values["warnings"] = list(evaluation.warnings)
    if evaluation.forward is not None:
        values |= {"forward": evaluation.forward, "reverse": evaluation.reverse}
    return values


def sentence(value: float, values: dict[str, Any]) -> str:
    parts = [values["method"]]
    if "standard_error" in values:
        parts.append(f"95% interval ± {1.96 * values['standard_error']:.3f}")
    if "forward" in values:
        parts.append(f"forward AIS {values['forward']:.3f}, reverse {values['reverse']:.3f}")
    if (error := values["row_standard_error"]) is not None:
        parts.append(f"standard error over rows {error:.3f}")
    return f"{value:.4f} nats per row ({'; '.join(parts)})"


def unseen_rows_lines(row_count: int, source: str) -> list[str]:
    """A line on the rows that a mean leaves out, if there are any."""
    line = (
        f"left out of the mean: {row_count:,} rows of {source}, which have probability 0 because"
        " they hold a value that the model has not seen"
    )
    return [line] if row_count else []
