"""Provenance of results: package versions for the run record, and keys for the fit cache."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import mindcast
from mindcast.models.prior.network import get_prior_path

RECORDED_PACKAGES = (
    "numpy",
    "scipy",
    "polars",
    "scikit-learn",
    "torch",
    "optuna",
    "xgboost" if platform.system() == "Darwin" else "xgboost-cpu",
)


@cache
def get_package_versions() -> dict[str, str]:
    """Get the versions of mindcast, Python and those of `RECORDED_PACKAGES` that are installed."""
    versions = {"mindcast": mindcast.__version__, "python": platform.python_version()}
    for name in RECORDED_PACKAGES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def compute_prior_hash() -> str:
    """Hash the pretrained weights in use, which need not be the shipped ones."""
    return hashlib.sha256(get_prior_path().read_bytes()).hexdigest()


def compute_cache_key(*parts: object) -> str:
    """Hash the repr of `parts` with the package versions, the prior and mindcast's source code."""
    dependencies = parts, get_package_versions(), compute_prior_hash(), _compute_source_hash()
    return hashlib.sha256(repr(dependencies).encode()).hexdigest()


@cache
def _compute_source_hash() -> str:
    paths = sorted(Path(mindcast.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
