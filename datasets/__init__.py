"""Sources of images, and the shortcuts that can be laid on them.

`source` and `shortcut` hold the bases that `sources/` and `shortcuts/` extend. `preparation` takes them through
`decoding`, `splits/` and `prepared`, in that order, and `overview` shows the result. `reading/` reads files as people
have them, and `own_data/` is the one reader of a user's table or folders.
"""

if __name__ == "datasets":
    # A script started in the checkout finds this folder first, but it means Hugging Face's package: step aside.
    import sys
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec
    from pathlib import Path

    _checkout = Path(__file__).resolve().parent.parent
    _elsewhere = [entry for entry in sys.path if Path(entry).resolve() != _checkout]
    _specs = (
        finder.find_spec("datasets", _elsewhere if finder is PathFinder else None)
        for finder in sys.meta_path
        if hasattr(finder, "find_spec")
    )
    _spec = next((spec for spec in _specs if spec and spec.origin and spec.origin != __file__), None)
    if _spec is None or _spec.loader is None:
        raise ModuleNotFoundError(
            "No module named 'datasets'. (Shortcut Bench's own is shortcut_bench.datasets.)", name="datasets"
        )
    sys.modules["datasets"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["datasets"])
