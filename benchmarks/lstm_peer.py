"""neuralhydrology on the CAMELS-US case, in a process and a folder of its own.

It is installed there without its dependencies, so that it changes nothing in this environment.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

VERSION = "1.13.0"
PACKAGES = [f"neuralhydrology=={VERSION}", "ruamel.yaml", "tensorboard", "protobuf", "absl-py"]

SETTINGS = {
    "experiment_name": "peer",
    "dataset": "camels_us",
    "forcings": "maurer_extended",
    "dynamic_inputs": ["prcp(mm/day)", "srad(W/m2)", "tmax(C)", "tmin(C)", "vp(Pa)"],
    "target_variables": ["QObs(mm/d)"],
    "clip_targets_to_zero": ["QObs(mm/d)"],
    "train_start_date": "01/10/1999",
    "train_end_date": "30/09/2008",
    "test_start_date": "01/10/1989",
    "test_end_date": "30/09/1999",
    "model": "cudalstm",
    "head": "regression",
    "output_activation": "linear",
    "hidden_size": 64,
    "initial_forget_bias": 3,
    "output_dropout": 0.4,
    "loss": "NSE",
    "optimizer": "Adam",
    "learning_rate": 0.001,
    "clip_gradient_norm": 1,
    "epochs": 10,
    "batch_size": 256,
    "seq_length": 365,
    "predict_last_n": 1,
    "metrics": ["NSE"],
    "device": "cpu",
    "seed": 1,
    "num_workers": 0,
    "log_tensorboard": False,
    "verbose": 0,
}


class Result(NamedTuple):
    training_seconds: float  # from the files to the trained network, after imports
    testing_seconds: float
    median_nse: float


def run_peer(data: Path, basins: list[str], attributes: list[str], **changes: object) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install = ["install", "--quiet", "--no-deps", "--target", folder / "packages", *PACKAGES]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        (folder / "basins.txt").write_text("\n".join(basins))
        own = {"data_dir": str(data), "run_dir": "runs", "static_attributes": attributes}
        own |= {"train_basin_file": "basins.txt", "test_basin_file": "basins.txt"}
        (folder / "settings.yml").write_text(json.dumps(SETTINGS | own | changes))
        subprocess.run(
            [sys.executable, "-P", __file__],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(folder / "packages")},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return Result(*json.loads((folder / "result.json").read_text()))


def _train_and_test() -> Result:
    import pandas as pd
    from neuralhydrology.nh_run import eval_run, start_run

    start = time.perf_counter()
    start_run(Path("settings.yml"))
    trained = time.perf_counter()
    eval_run(run := next(Path("runs").iterdir()), "test")
    tested = time.perf_counter()
    scores = pd.read_csv(next(run.glob("test/*/test_metrics.csv")))
    return Result(trained - start, tested - trained, scores.NSE.median())


if __name__ == "__main__":
    Path("result.json").write_text(json.dumps(_train_and_test()))
