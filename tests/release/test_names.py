"""No released name, argument, flag or config key goes. Additions pass."""

import released

# The defaults that CHANGELOG.md says have changed, and what they are now.
CHANGED_DEFAULTS = {
    ("bmjax.equilibrate", "max_cycles"): "None",
    ("bmjax.fit", "steps"): "None",
    ("bmjax.fit", "match_biases"): "None",
    ("bmjax.sklearn.BoltzmannMachine", "binarize"): "None",
}
# The keys that went with a recipe's estimator, as CHANGELOG.md says.
CHANGED_RECIPES = {"experiment=mnist_deep": {"learning.estimator.iterations"}}
# The attributes that were pinned, that no manual showed, and that have gone.
UNDOCUMENTED = {"bmjax.problems.Problem": {"rounded"}}


def of_kind(entries, kind):
    matches = {
        name.removeprefix(kind): entry for name, entry in entries.items() if name.startswith(kind)
    }
    assert matches
    return matches


def test_every_call_means_what_it_did(pinned):
    broken = []
    for path, before in of_kind(pinned("names"), "arguments ").items():
        now = released.arguments(released.find(path))
        for name, argument in before.items():
            if (path, name) in CHANGED_DEFAULTS:
                argument["default"] = CHANGED_DEFAULTS[path, name]
            if name not in now or not argument.items() <= now[name].items():
                broken.append(f"{path}: {name} was {argument}, and is {now.get(name)}")
        added = now.keys() - before.keys() - {"*", "**"}
        broken += [f"{path}: {name} is now needed" for name in added if "default" not in now[name]]
    assert broken == []


def test_classes_and_results_keep_their_attributes(pinned):
    for path, names in of_kind(pinned("names"), "attributes ").items():
        promised = set(names) - UNDOCUMENTED.get(path, set())
        assert promised <= released.attributes(released.find(path)), path


def test_modules_export_what_they_did(pinned):
    for path, names in of_kind(pinned("names"), "exports ").items():
        assert set(names) <= set(released.find(path).__all__), path


def test_commands_keep_their_flags(pinned):
    for name, flags in of_kind(pinned("names"), "command ").items():
        assert set(flags) <= set(released.flags(name)), name


def test_config_groups_keep_their_options_and_keys(pinned):
    for line, keys in of_kind(pinned("names"), "config ").items():
        now = [f"{key}." for key in released.config(line)]  # an empty mapping may have gained keys
        keys = sorted(set(keys) - CHANGED_RECIPES.get(line, set()))
        assert [key for key in keys if not any(n.startswith(f"{key}.") for n in now)] == [], line
