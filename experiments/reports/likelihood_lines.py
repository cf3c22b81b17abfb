"""A likelihood as it is stored and as it is printed: always with its method and uncertainty."""

from typing import Any

from bmjax.internal import Evaluation


def fields(found: Evaluation) -> dict[str, Any]:
    values: dict[str, Any] = {
        "method": found.method,
        "row_standard_error": found.row_standard_error,
    }
    if found.method != "exact":
        values |= {"standard_error": found.standard_error, "warnings": list(found.warnings)}
    if found.forward is not None:
        values |= {"forward": found.forward, "reverse": found.reverse}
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
