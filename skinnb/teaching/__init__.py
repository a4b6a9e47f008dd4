"""What the lessons need beside the methods: their data, plots, explorers and exercises."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["explorers", "figures", "vgg"],
    submod_attrs={
        "course": ["Sample", "start"],
        "display": ["show", "show_recorded"],
        "exercises": ["check"],
        "explorers": ["network"],
        "practice": ["check_data", "make_output_path", "practice_folder"],
    },
)
