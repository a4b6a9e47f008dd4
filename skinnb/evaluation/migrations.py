"""Migration of the results files of earlier releases to the current format."""

from typing import Any

# Format 1 used these titles as keys.
_IDS = {
    "Default: 21x21 average, a*b*, k = 3": "default",
    "No averaging": "window_1",
    "41x41 average": "window_41",
    "Hair inpainted, then 21x21 average": "hair_removed",
    "Dark corners clustered too, as in the paper": "with_corners",
    "Darkest cluster taken for the lesion": "darkest",
    "L*a*b* in place of a*b*": "lab",
    "k = 2": "k_2",
    "Folds by image, not by lesion": "folds_by_image",
    "Rank by t as written, not by |t|": "signed_t",
    "No standardisation, which the paper does not mention": "unstandardised",
    "Gate at excess kurtosis 3, as equation 4 implies": "gate_excess_3",
    "No gate, so that no band needs filling in": "no_gate",
    "DRLBP ties go to the first neighbour": "drlbp_first_tie",
    "Plain LBP in place of DRLBP": "plain_lbp",
    "DRLBP's original dictionary, share 0.9": "drlbp_dictionary",
    "The dermatologist's masks": "reference_masks",
    "The whole image, with no mask": "whole_image",
    "The lesion": "lesion",
    "Only what surrounds it": "surroundings",
    "Only its area": "area",
    "No duplicate in training": "no_duplicate",
    "Under 45": "age_under_45",
    "45 to 64": "age_45_to_64",
    "65 and over": "age_from_65",
    "Female": "female",
    "Male": "male",
    "looks": "views",
}
_TITLES = {
    "majority": "Majority class",
    "paper_a": "Paper A: top 2%, deep MLP",
    "paper_a_logistic": "Paper A's features, logistic regression",
    "frozen_cnn": "Frozen VGG16, logistic regression",
}


def migrate_format_1(results: dict[str, Any]) -> dict[str, Any]:
    """Return format 1's ``results`` in format 2, which has ids for keys and a ``source`` hash."""
    # The keys of a user's study are their own class names.
    if results.get("experiment") in ("ph2", "beyond"):
        results = _replace_titles(results)
    elif "methods" in results:
        results = _complete_study(results)
    return results | {"format_version": 2, "source": None}


def _complete_study(study: dict[str, Any]) -> dict[str, Any]:
    """Add the entries that a study of format 1 lacked."""
    methods = {name: {"title": _TITLES[name]} | entry for name, entry in study["methods"].items()}
    defaults = {"main": list(methods)[-1], "leads": []}
    return defaults | study | {"methods": methods, "options": {"positive": None} | study["options"]}


def _replace_titles(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {_IDS.get(key, key): _replace_titles(value) for key, value in entry.items()}
