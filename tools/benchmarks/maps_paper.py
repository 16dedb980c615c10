"""The figures that the MAPS paper reports (arXiv:2302.04589, Tables I to VIII). None is ours."""

ABLATIONS = ("no_self_paced", "no_mixup", "full_set", "one_round")


def _columns(groups: str, *species: str) -> list[str]:
    prefixes = [f"{name}/" for name in species] or [""]
    return [prefix + group for prefix in prefixes for group in [*groups.split(), "Avg"]]


# For each task, the metric's names and each method's row.
PAPER = {
    "synanimal_animalpose": (
        _columns("Eye Hoof Knee Elb", "dog", "sheep"),
        dict(
            source="38.2 43.2 25.7 24.1 32.0  59.9 60.7 46.2 31.0 47.9",
            mean_teacher="53.0 59.3 37.7 32.0 44.4  66.1 76.5 59.8 42.6 60.6",
            maps="63.2 60.5 37.3 34.0 46.7  74.2 77.9 58.8 43.3 62.0",
            no_self_paced="56.6 59.5 39.2 33.2 45.8  69.5 78.2 59.3 42.6 61.4",
            no_mixup="59.7 59.1 36.7 32.5 45.2  72.3 76.8 58.9 43.6 61.6",
            full_set="58.5 60.7 39.4 32.5 46.2  69.5 76.5 55.6 46.6 61.0",
            one_round="61.9 61.3 38.6 34.7 47.3  70.9 76.0 56.9 43.0 60.4",
        ),
    ),
    "synanimal_tigdog": (
        _columns("Eye Chin Sld Hip Elb Knee Hoof", "horse", "tiger"),
        dict(
            source="82.0 90.0 59.2 79.5 65.8 66.9 57.7 67.4  "
            "85.4 81.8 44.6 70.8 39.6 48.4 55.5 54.8",
            mean_teacher="80.9 90.7 71.3 75.5 72.9 74.0 66.1 73.5  "
            "98.7 91.5 47.9 56.5 48.2 60.5 68.3 63.9",
            maps="82.3 91.4 74.1 76.5 71.8 74.2 65.3 73.7  99.5 93.8 55.1 60.7 48.7 60.9 71.4 66.0",
        ),
    ),
    "surreal_lsp": (
        _columns("Sld Elb Wrist Hip Knee Ankle"),
        dict(
            source="50.6 64.8 63.3 70.1 71.2 70.1 65.0",
            mean_teacher="69.2 82.1 80.2 83.4 82.3 80.8 79.6",
            maps="67.0 84.2 82.7 84.0 83.8 84.6 81.0",
            no_self_paced="69.1 83.7 77.7 85.2 84.3 82.5 80.4",
            no_mixup="67.4 83.3 80.5 83.9 83.6 83.7 80.4",
            full_set="54.3 67.2 65.6 73.8 73.4 73.0 67.9",
            one_round="65.3 81.1 79.3 83.8 84.0 84.1 79.6",
        ),
    ),
    "rhd_h3d": (
        _columns("MCP PIP DIP Fin"),
        dict(
            source="65.0 62.4 61.1 54.0 60.1",
            mean_teacher="85.0 84.6 77.8 67.3 78.8",
            maps="86.9 84.8 79.1 69.3 80.0",
        ),
    ),
}

# The comparators' averages in those tables, one for each species. POST is not among them.
COMPARATORS = dict(
    cc_ssl=("27.0 42.8", "73.1 66.7", "60.7", "75.1"),
    uda_animal=("31.1 44.9", "77.5 67.7", "69.2", "74.1"),
    regda=("40.6 56.9", "73.2 61.8", "74.6", "72.5"),
    udape=("45.4 60.2", "76.4 67.9", "82.0", "79.6"),
    post=("", "", "", ""),
)


def comparator_row(task: str, method: str) -> list[str]:
    """The paper's averages for a comparator, each in its column of the task's table."""
    averages = iter(COMPARATORS[method][list(PAPER).index(task)].split())
    return [next(averages, "") if name.endswith("Avg") else "" for name in PAPER[task][0]]
