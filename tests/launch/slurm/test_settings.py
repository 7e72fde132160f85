"""From the `[slurm]` table to the sbatch script."""

from pathlib import Path

import pytest

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import parse
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.planning import plan_launch
from shortcut_bench.launch.settings import SlurmSettings, load_launch_settings, minutes
from shortcut_bench.launch.slurm import script


def script_text(device="cuda", trains=True, tasks=1, **table):
    settings = parse(SlurmSettings, table, "slurm")
    parameters = script.parameters(settings, device if trains else None, "job")
    return script.script(Path("/logs"), Path("/code/start.py"), parameters, tasks)


def header(**table):
    return {line.removeprefix("#SBATCH --") for line in script_text(**table).splitlines() if line.startswith("#SBATCH")}


@pytest.mark.parametrize(
    ("time", "expected"),
    [(10, 10), (10.0, 10), (0.2, 1), ("90", 90), ("1:30", 2), ("2:00:01", 121), ("1-2", 1560), ("1-0:30", 1470)],
)
def test_a_time_limit_is_read_as_sbatch_reads_it_and_rounded_up(time, expected):
    assert minutes(time, "slurm.time") == expected


@pytest.mark.parametrize(
    ("table", "device", "expected", "count"),
    [
        ({}, "cuda", {"gpus-per-node=1"}, 1),
        ({}, "cpu", set(), 0),
        ({"gpus": 1}, "cpu", {"gpus-per-node=1"}, 1),
        ({"gpus": 2, "gpu_type": "a100"}, "cuda", {"gpus-per-node=a100:2"}, 2),
        ({"gres": "gpu:v100:4,tmp:10"}, "cuda", {"gres=gpu:v100:4,tmp:10"}, 4),
        ({"gres": "gpu:v100"}, "cuda", {"gres=gpu:v100"}, 1),
        ({"gres": "tmp:10"}, "cuda", {"gres=tmp:10", "gpus-per-node=1"}, 1),
        ({"gres": "gpumem:20g"}, "cuda", {"gres=gpumem:20g", "gpus-per-node=1"}, 1),
        ({"gres": "gpumem:204800", "gpus": 2}, "cuda", {"gres=gpumem:204800", "gpus-per-node=2"}, 2),
        ({"gres": "gpumem:204800,gpu"}, "cuda", {"gres=gpumem:204800,gpu"}, 1),
        ({"gres": "gpu:a100:1,gpu:1g.10gb:2"}, "cuda", {"gres=gpu:a100:1,gpu:1g.10gb:2"}, 3),
        ({"gres": "mps:50"}, "cuda", {"gres=mps:50"}, 1),
        ({"gres": "shard:a100:2"}, "cuda", {"gres=shard:a100:2"}, 1),
        ({"options": {"gpus-per-node": "v100:2,k80:1"}}, "cuda", {"gpus-per-node=v100:2,k80:1"}, 3),
        ({"options": {"gpus-per-node": False}}, "cuda", set(), 0),
        ({"options": {"gpus": 3}}, "cuda", {"gpus=3"}, 3),
    ],
)
def test_gpus_are_asked_for_in_one_way(table, device, expected, count):
    assert {line for line in header(device=device, **table) if line.startswith(("gpu", "gres"))} == expected
    assert script.gpus_asked(script.sbatch_options(parse(SlurmSettings, table, "slurm"), device)) == count
    assert f"cpus-per-task={4 * count or 2}" in header(device=device, **table)


def test_settings_reach_the_header():
    lines = header(
        partition="gpu",
        account=1234,
        qos="long",
        constraint="a100|h100",
        cpus=4,
        memory=1.5,
        time="2:00:00",
        array_parallelism=3,
        options={"mail_type": "END", "exclusive": True, "requeue": False},
        tasks=10,
    )
    assert lines >= {"partition=gpu", "account=1234", "qos=long", "constraint='a100|h100'", "cpus-per-task=4"}
    assert lines >= {"mem=1536M", "time=120", "array=0-9%3", "mail-type=END", "exclusive"}
    assert not [line for line in lines if line.startswith(("wckey", "requeue"))]
    assert "wckey=mine" in header(wckey="mine")
    assert "mem=8G" in header() - header(options={"mem-per-cpu": "2G"})


def test_prepare_and_report_ask_for_no_gpu_and_may_go_elsewhere():
    table = {"gres": "gpu:1", "partition": "gpu", "account": "lab", "cpu_jobs": {"partition": "cpu", "time": "20"}}
    lines = header(trains=False, options={"mem-per-gpu": "9G"}, **table)
    assert lines >= {"partition=cpu", "account=lab", "time=20"}
    assert not [line for line in lines if "gpu" in line]


def test_resources_add_up_and_a_job_with_no_gpu_keeps_the_others():
    table = {"gres": "gpu:a100:2,lscratch:50", "options": {"gres": "gpumem:20g"}}
    assert "gres=gpu:a100:2,lscratch:50,gpumem:20g" in header(**table)
    assert "gres=lscratch:50" in header(trains=False, **table)


def test_ntasks_and_srun_can_be_left_out_or_extended():
    assert "--ntasks=" not in script_text(options={"ntasks": False, "ntasks-per-node": 1})
    arguments = ["--gpu-bind=none", "--comment=a; b"]
    assert "--gpu-bind=none '--comment=a; b' " in script_text(srun_args=arguments)
    assert "gpu" not in script_text(srun_args=arguments, trains=False)
    assert "srun" not in script_text(use_srun=False)


def test_setup_lines_come_before_the_command():
    text = script_text(setup=["module load cuda", "export A=1"])
    assert text.index("\nmodule load cuda\nexport A=1\n") < text.index("\nsrun ")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"partition": "gpu\nrm x"}, "slurm.partition cannot hold '\\n'"),
        ({"comment": "a\\b"}, "slurm.comment cannot hold"),
        ({"job_name": "it's"}, "slurm.job_name cannot hold"),
        ({"options": {"mail-user": "a\nb"}}, "slurm.options.mail-user cannot hold"),
        ({"options": {"a b": 1}}, "not the long name"),
        ({"options": {"output": "log"}}, "slurm.options.output cannot be set"),
        ({"options": {"time": 5}}, "Set slurm.time"),
        ({"options": {"ntasks": 2}}, "Set it to 1, or to false"),
        ({"srun_args": ["--mpi", "none"]}, "Write each as one text"),
        ({"time": "soon"}, "slurm.time cannot be 'soon'"),
        ({"time": "0"}, "slurm.time cannot be '0'"),
        ({"cpu_jobs": {"time": "soon"}}, "slurm.cpu_jobs.time cannot be"),
        ({"memory": "lots"}, "slurm.memory cannot be"),
        ({"gres": "gpu:1", "gpus": 1}, "both ask for GPUs"),
        ({"gres": "mps:50", "gpu_type": "a100"}, "both ask for GPUs"),
    ],
)
def test_a_value_that_would_upset_the_script_is_refused(table, message):
    with pytest.raises(InputError) as error:
        parse(SlurmSettings, table, "slurm")
    assert message in str(error.value)


def test_the_users_file_yields_to_the_suite_and_that_to_set(sweep, monkeypatch):
    file = sweep.folder / "mine.toml"
    file.write_text('[slurm]\npartition = "mine"\ncpus = 7\ntime = 7\noptions = {nice = 1}\n[local]\nthreads = 3')
    monkeypatch.setenv("SHORTCUT_BENCH_CONFIG", str(file))
    local, slurm = load_launch_settings(str(sweep.suite), "quick", ["slurm.time=9", "slurm.options.hold=true"])
    assert (slurm.partition, slurm.cpus, slurm.time, local.threads) == ("mine", 1, 9, 3)
    assert slurm.options == {"nice": 1, "hold": True}


@pytest.mark.parametrize("text", ['[slurm]\npartiton = "x"', 'partition = "x"', "[slurm"])
def test_a_mistake_in_the_users_file_names_it(sweep, monkeypatch, text):
    file = sweep.folder / "mine.toml"
    file.write_text(text)
    monkeypatch.setenv("SHORTCUT_BENCH_CONFIG", str(file))
    with pytest.raises(InputError, match=r"mine\.toml"):
        load_launch_settings(str(sweep.suite), "quick", [])


@pytest.mark.parametrize("name", ["a%xb", "a\\b", "a\nb"])
def test_a_results_path_that_slurm_would_misread_is_refused(sweep, capsys, name):
    assert sweep.run("--launcher", "slurm", "--methods", "majority", "--results", str(sweep.folder / name)) == 2
    assert "SLURM cannot write logs" in capsys.readouterr().err
    assert not (sweep.folder / name).exists()


RESNET = ["--set", "model.encoder=resnet18", "--set", "data.size=32"]


@pytest.mark.parametrize(
    ("words", "memory"),
    [
        (["--preset", "quick"], "8G"),
        (["--device", "cuda", "--set", "slurm.gpus=2"], "24G"),
        (["--set", "slurm.cpus=4"], "16G"),
        # Two workers, each with 4 GB and 4 more for every million pixels of a batch.
        ([*RESNET, "--set", "slurm.cpus=2", "--set", "data.size=100", "--set", "training.batch_size=50"], "12G"),
        ([*RESNET, "--set", "slurm.cpus=2", "--set", "data.size=100", "--set", "training.batch_size=200"], "24G"),
        ([*RESNET, "--set", "slurm.cpus=2", "--set", "model.frozen=true"], "8G"),
        ([*RESNET, "--set", "methods.jtt.model.encoder=conv", "--methods", "majority,jtt"], "8G"),
    ],
)
@pytest.mark.slow
def test_the_default_memory_grows_with_the_preset_the_workers_and_the_encoder(sweep, capsys, words, memory):
    sweep.suite.write_text(sweep.suite.read_text().replace('memory = "2G"', ""))
    assert sweep.run("--launcher", "slurm", "--preset", "paper", "--methods", "majority", "--dry-run", *words) == 0
    assert f"#SBATCH --mem={memory}\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "hours"),
    [
        ([], 44),
        ([*RESNET, "--device", "cuda"], 44),
        ([*RESNET, "--set", "model.frozen=true"], 44),
        (RESNET, 404),
        ([*RESNET, "--set", "slurm.max_requeues=0"], 4),
    ],
)
@pytest.mark.slow
def test_a_large_encoder_on_a_cpu_may_requeue_more_often(sweep, capsys, words, hours):
    words = ["--launcher", "slurm", "--preset", "paper", "--methods", "majority", "--set", "slurm.time=240", *words]
    assert sweep.run("--dry-run", *words) == 0
    assert f"a task may run for {hours} hours in all" in capsys.readouterr().out


@pytest.mark.parametrize(("device", "on_a_gpu"), [(None, {"encode"}), ("cuda", {"encode", "train"})])
def test_a_frozen_suite_asks_for_a_gpu_only_to_encode_unless_the_user_names_it(sweep, device, on_a_gpu):
    overrides = ["model.frozen=true", "slurm.partition=gpu", "slurm.cpu_jobs.partition=cpu"]
    overrides += ["slurm.time=600", "slurm.cpu_jobs.time=10"]
    options = RunOptions(suite=str(sweep.suite), methods=["rwg"], launcher="slurm", device=device, overrides=overrides)
    launch = plan_launch(options)
    for kind in ("prepare", "encode", "train", "report"):
        asked = script.parameters_of(launch, kind, "job", "")["additional_parameters"]
        assert ("gpus-per-node" in asked, asked["partition"]) == ((True, "gpu") if kind in on_a_gpu else (False, "cpu"))
        assert script.parameters_of(launch, kind, "job", "")["time"] == (600 if kind in ("encode", "train") else 10)
    assert script.worker_devices(launch, "train") == ["cuda:0" if device else "cpu"]
