"""Where everything is in a run folder. No other module spells these names."""

from pathlib import Path

from .errors import DrawlessError

PRETRAINED = "pretrained"
"""The name of the run that comes with the package."""
PRETRAINED_FOLDER = Path(__file__).resolve().parents[1] / "envs" / PRETRAINED
RISK_FILE = "risk.json"
"""In a policy's folder, the risk's certificate. In its scores' folder, the test patients' check of it."""
HISTORY_FILE = "history.csv"
"""In a model's folder, what its training logged."""
RESAMPLES_FILE = "resamples.npz"
"""In a scores' folder, the bootstrap's sums at each tuned setting."""
_CONFIG = "config.yaml"
_TOP_LEVEL_TABLES = ("frontier", "leaderboard")


def run_root(run: str | Path) -> Path:
    """Find the folder that a user means by `run`, which is a path or the name `pretrained`."""
    path = Path(run).expanduser()
    if str(path) != PRETRAINED:
        return path
    if str(run) != PRETRAINED:
        # It was written as ./pretrained, which a Path would shorten to the name.
        return path.resolve()
    if (path / _CONFIG).is_file() and path.resolve() != PRETRAINED_FOLDER:
        raise DrawlessError(
            f"'{PRETRAINED}' names the built-in run, and also a run folder here: give that folder's "
            "full path, or rename it to use the built-in run"
        )
    return PRETRAINED_FOLDER


def lasting_run(run: str | Path) -> str:
    """Give the text by which a run is found from anywhere: `pretrained`, or an absolute path."""
    root = run_root(run).resolve()
    return PRETRAINED if root == PRETRAINED_FOLDER else str(root)


class RunPaths:
    """The paths of a run folder's files and folders, whether or not they exist yet.

    `work` holds what is unfinished, and goes when the run completes. `leaderboard` is written last, so a run
    that has it is complete.

    Args:
        root: The run folder, the name `pretrained`, or a staging folder whose content will be moved.
    """

    def __init__(self, root: str | Path) -> None:
        self.root = root = run_root(root)
        self.config = root / _CONFIG
        self.fitted_patients = root / "fitted_patients.safetensors"
        self.left_out = root / "left_out.safetensors"
        self.results = root / "results"
        self.leaderboard = self.table("leaderboard")
        self.decisions = root / "decisions.parquet"
        self.report = root / "report.html"
        self.committee = root / "committee.html"
        self.rules = root / "rules.yaml"
        self.missed = root / "missed.csv"
        self.missed_page = root / "missed.html"
        self.report_tables = root / "tables"
        self.figures = root / "figures"
        self.models = root / "models"
        self.folds = self.models / "folds"
        self.auditor = self.models / "auditor"
        self.tensorboard = root / "tensorboard"
        self.work = root / "work"
        self.lock = self.work / "lock"
        self.staging = self.work / "staging"

    def table(self, name: str) -> Path:
        """Return the CSV file of a result table, such as "frontier" or "risk"."""
        folder = self.root if name in _TOP_LEVEL_TABLES else self.results
        return folder / f"{name}.csv"

    def predictor(self, seed: int, name: str, fold: int | None = None) -> Path:
        """Return a predictor's folder, or with `fold` that of its copy which is fitted without that fold."""
        if fold is None:
            return self.models / f"seed-{seed}" / name
        return self.folds / f"seed-{seed}" / name / str(fold)

    def policy(self, seed: int, predictor: str, name: str) -> Path:
        """Return the folder of a policy that was tuned with a predictor."""
        return self.predictor(seed, predictor) / "policies" / name

    def scores(self, seed: int, predictor: str, policy: str) -> Path:
        """Return the folder that holds a policy's test results until the run gathers them."""
        return self.work / "scores" / f"seed-{seed}" / predictor / policy
