"""`prepare`: fetch, check and cache a suite's data."""

from argparse import ArgumentParser, Namespace

from shortcut_bench.cli.arguments import add_data_options, as_fields, each_suite


def add_arguments(parser: ArgumentParser) -> None:
    add_data_options(parser)


def main(arguments: Namespace) -> int:
    for each in each_suite(arguments):
        _prepare(each)
    return 0


def _prepare(arguments: Namespace) -> None:
    from rich.console import Console

    from shortcut_bench.core.console import say
    from shortcut_bench.datasets.overview import describe
    from shortcut_bench.launch.options import RunOptions
    from shortcut_bench.launch.planning import plan_launch
    from shortcut_bench.launch.preparing import encode_features, keep_to_one_precision, prepare_variant
    from shortcut_bench.store.cache.users import using_cache
    from shortcut_bench.training.devices import choose_device

    # The launcher and the device only choose the preset, as they will for `run`.
    launch = plan_launch(RunOptions(**as_fields(arguments)), check_device=False)
    say(f"{launch.plan.suite}: preset {launch.plan.preset}.")
    output = Console(markup=False, highlight=False, emoji=False)
    with using_cache(launch.folders.cache, launch.plan.suite):
        launch.note_models()
        for variant in launch.plan.variants:
            if variant.varied:
                output.print(", ".join(f"{key} = {value}" for key, value in variant.varied.items()), style="bold")
            output.print(describe(prepare_variant(launch.store, variant, launch.folders), output.width))
        keep_to_one_precision(launch.store, launch.plan.runs())
        # On a login node, encoding is left to the sweep's own job.
        if launch.launcher == "local" and any(run.candidate.config["model"]["frozen"] for run in launch.plan.runs()):
            encode_features(launch.setup(choose_device(launch.device)), launch.plan.runs(), launch.local_cores)
    say(f"The data is cached in {launch.folders.cache}.")
