"""Epicurus: exact Bayesian learning over discrete hypothesis spaces.

The public names are declared in `__init__.pyi`. They load on first use, so that `epicurus --help` does not wait for
torch.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _load(name)
