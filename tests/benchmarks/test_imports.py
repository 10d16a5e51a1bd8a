"""The tests run few benchmarks, so a rename could break the others unseen."""

import importlib
import pkgutil

import benchmarks


def test_every_benchmark_loads_and_says_how_it_measures():
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    assert "soak" in names
    assert [name for name in names if not importlib.import_module(f"benchmarks.{name}").__doc__] == []
