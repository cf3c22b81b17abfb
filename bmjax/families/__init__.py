"""Direct coupling analysis: a family of sequences as rows, and what its machine's weights say."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so that reading a file needs no optimiser.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
