"""Marks for tests that cannot hold under the older libraries of `make test-oldest`."""

from importlib import import_module

import pytest
from packaging.version import Version


def is_before(module, release):
    return Version(import_module(module).__version__) < Version(release)


def needs(module, release, why):
    return pytest.mark.skipif(is_before(module, release), reason=f"needs {module} {release}: {why}")


stored_under_sklearn_1_9 = needs("sklearn", "1.9", "an estimator does not load in an earlier release")
