"""How much does a language model lose on topics it has not seen, and why?

The names listed here are the public interface. The subpackages may change in any release.
"""

# ruff: noqa: F401
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from .probes.erasers import INLP, LEACE
    from .probes.estimator import Probe
    from .runs.models import encode
    from .data.specificity import log_odds
    from .probes.online_code import online_code
    from .calls.exports import load_corpus, make_folds
    from .calls.jobs import run
    from .calls.classifier import load_classifier
    from .calls.fitting import fit
    from .reports.writing import report
    from .results.frames import compare, gaps, load_predictions, load_results
    from .results.rankings import leaderboard
    from .shares.answers import compare_shares, estimate_shares
    from .shares.sheets import draw_sample
    from .support.errors import InputError, RunError

# Imported on first use, so that `chasm --help` does not wait for pandas or PyTorch.
_HOMES = {
    "INLP": "probes.erasers",
    "LEACE": "probes.erasers",
    "Probe": "probes.estimator",
    "encode": "runs.models",
    "log_odds": "data.specificity",
    "online_code": "probes.online_code",
    "InputError": "support.errors",
    "RunError": "support.errors",
    "compare": "results.frames",
    "compare_shares": "shares.answers",
    "draw_sample": "shares.sheets",
    "estimate_shares": "shares.answers",
    "fit": "calls.fitting",
    "gaps": "results.frames",
    "leaderboard": "results.rankings",
    "load_classifier": "calls.classifier",
    "load_corpus": "calls.exports",
    "load_predictions": "results.frames",
    "load_results": "results.frames",
    "make_folds": "calls.exports",
    "report": "reports.writing",
    "run": "calls.jobs",
}
__all__ = sorted(_HOMES)

# OpenMP reads this when it is loaded. Its threads otherwise spin while they wait for one another,
# which makes PyTorch many times slower as soon as other work takes a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chasm' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
