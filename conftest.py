"""nbval's settings for the lessons."""


def pytest_collectstart(collector):
    # Only the prompt that scripts/refresh_notebooks.py puts before a folded output has this type.
    if collector.path.suffix == ".ipynb":
        collector.skip_compare += ("text/markdown",)
