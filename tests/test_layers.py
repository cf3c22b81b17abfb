"""The direction of imports, as docs/architecture.md draws it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]
APPLICATION = "bmjax.experiments"
# A part may import those of earlier lines, and its own modules.
LIBRARY_LAYERS = """
    checks
    randomness
    devices
    machine
    architectures information schedules
    kernels
    graphs
    sampling
    diagnostics exact
    ais
    inference
    inverse
    analysis estimators
    learning
    io
    solver tables datasets
    families migrations hardware
    data_rows saving problems dimod sklearn
    imputation sparse tiling
"""
APPLICATION_LAYERS = """
    messages config hardware hosts
    reports
    components
    folders
    figures
    run
    studies
    jobs
    commands
    cli
    __main__
"""
# What the application may import from `bmjax` besides public names. Anything else that it needs
# should become a public call, or be written with those that there are.
BEYOND_PUBLIC_NAMES = {
    "the trainer, its callbacks and its final checks": """
        learning.trainer learning.settings learning.driver learning.replicas learning.final_checks
        learning.final_classification learning.final_completion
        learning.step.State learning.step.Status inference.mixing
        learning.snapshots
    """,
    "the types of arguments and results": """
        machine.Layout machine.clamps.ClampArray inference.conditionals.Effort
        inference.evaluation.Evaluation
    """,
    "what a run reports of its computer": "kernels.back_end devices.max_over_processes",
    "files, and what stands on the core": "io migrations data_rows tables families",
}


def name_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "bmjax" else ("bmjax", *parts)).removesuffix(".__init__")


FILES = {name_of(p): p for top in ("bmjax", "experiments") for p in (ROOT / top).rglob("*.py")}


def imports(name, text=None):
    """Every dotted name that a module imports, inside functions too."""
    package = name.split(".") if FILES[name].stem == "__init__" else name.split(".")[:-1]
    for node in ast.walk(ast.parse(text or FILES[name].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, a.name])) for a in node.names)


def modules(name, text=None):
    candidates = (p if p in FILES else p.rpartition(".")[0] for p in imports(name, text))
    return {module for module in candidates if module in FILES} - {"bmjax", name}


def layer(name):
    name = name.replace("bmjax.io.tables", "bmjax.imputation")  # Both only serve old pickles.
    in_application = name.startswith(f"{APPLICATION}.")
    part = name.split(".")[2 if in_application else 1]
    lines = (APPLICATION_LAYERS if in_application else LIBRARY_LAYERS).splitlines()
    return in_application, next(n for n, line in enumerate(lines) if part in line.split()), part


def forbidden_imports(name, text=None):
    """The modules that `name` imports from a later layer, or from another part of its layer."""
    position = layer(name)
    others = ((other, layer(other)) for other in modules(name, text) - {APPLICATION})
    return sorted(other for other, at in others if at[:2] >= position[:2] and at != position)


def test_a_layer_imports_only_those_above_it():
    violations = {name: forbidden_imports(name) for name in FILES.keys() - {"bmjax", APPLICATION}}
    assert {name: wrong for name, wrong in violations.items() if wrong} == {}
    assert forbidden_imports("bmjax.exact", "from bmjax.io import models") == ["bmjax.io.models"]


def test_only_the_machine_knows_the_mathematics_of_gaussian_units():
    importers = {name for name in FILES if "bmjax.machine.units.gaussian" in modules(name)}
    outside = {name for name in importers if not name.startswith("bmjax.machine.")}
    assert importers
    assert outside <= {"bmjax.learning.whitening", "bmjax.learning.linear_relations"}


def test_there_is_no_cycle():
    TopologicalSorter({name: modules(name) for name in FILES.keys() - {"bmjax"}}).prepare()


def test_the_library_needs_nothing_of_the_application():
    library = (name for name in FILES if not name.startswith(APPLICATION))
    used = {path.split(".")[0] for name in library for path in imports(name)}
    assert not used & {"hydra", "omegaconf", "wandb", "matplotlib"}


def is_public(path):
    """Whether this is `bmjax`, or is in its `__all__` or in that of one of its public modules."""
    parent, _, name = path.rpartition(".")
    if not parent or name == "__version__":
        return True
    return is_public(parent) and name in getattr(resolve_name(parent), "__all__", ())


def private_uses(name, text=None):
    """What a module imports, or reads as `bmjax.NAME`, from the library and that is not public."""
    nodes = ast.walk(ast.parse(text or FILES[name].read_text()))
    attributes = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    paths = {*imports(name, text), *(path for path in attributes if path.count(".") == 1)}
    library = (p for p in paths if p.startswith("bmjax.") and not p.startswith(APPLICATION))
    return {path.removeprefix("bmjax.") for path in library if not is_public(path)} - {"__file__"}


def unlisted(paths):
    allowed = tuple(f"{path}." for text in BEYOND_PUBLIC_NAMES.values() for path in text.split())
    return sorted(path for path in paths if not f"{path}.".startswith(allowed))


def test_the_application_reaches_into_the_library_only_where_it_is_listed():
    uses = {name: unlisted(private_uses(name)) for name in FILES if name.startswith(APPLICATION)}
    assert {name: paths for name, paths in uses.items() if paths} == {}
    text = "from bmjax.machine import scales; from bmjax import fit; bmjax.sampling.mean_field"
    assert unlisted(private_uses(APPLICATION, text)) == ["machine.scales", "sampling"]


def test_studies_are_written_with_public_names():
    studies = {name for name in FILES if name.startswith(f"{APPLICATION}.studies.")}
    # The study of costs reads the trainer's own clock, which leaves out compiling and callbacks.
    assert {name for name in studies if private_uses(name)} == {f"{APPLICATION}.studies.costs"}


def test_a_package_only_exports():
    for path in (path for path in FILES.values() if path.stem == "__init__"):
        statements = {type(node) for node in ast.parse(path.read_text()).body}
        assert statements <= {ast.Expr, ast.Import, ast.ImportFrom, ast.Assign}, path


@pytest.mark.parametrize(("folder", "limit"), [("bmjax", 19), ("experiments", 8)])
def test_few_modules_are_outside_the_folders(folder, limit):
    assert len(list((ROOT / folder).glob("*.py"))) <= limit
