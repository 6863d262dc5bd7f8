"""The report's last section, which explains every predictor, policy, measure and limit that it names."""

from collections.abc import Mapping
from typing import Any

from ...agents import policy_kind
from ...common.wording import listed
from ...predictors import predictor_kind
from ..config.specs import Spec
from . import citations
from .formatting import percent
from .limits import shown_limits
from .page import Block, Section, Terms
from .run_tables import PAPER, RunTables

_AGENT = "a reinforcement-learning agent from Stable-Baselines3, which learns what to omit on training stays."
PREDICTORS = {
    "lstm": f"The paper's recurrent network, from {citations.LAB_REDUCTION}. It learns its necessity score.",
    "forecaster": "A recurrent network that predicts the whole distribution of each lab's next result. Its "
    "necessity score is the penalty that omitting the lab is expected to cost.",
    "self-feeding": f"The earlier network of {citations.SELF_FEEDING}. It reads its own predictions in place "
    "of omitted results.",
    "boosted-trees": "A LightGBM classifier for each lab. Its necessity score is the chance of a wrong call.",
    "last-value": "Predicts the last seen value. Its necessity score is how near that is to a normal limit.",
}
POLICIES = {
    "threshold": "Omits the labs whose necessity score is under the setting. Using lstm, this is the paper's "
    "method.",
    "check-all": "Omits nothing, as the clinicians did.",
    "random": "Omits each lab by chance.",
    "two-normals": "Omits a lab after two normal results in a row, for as many hours as the setting allows.",
    "retest-interval": "Omits a panel until its minimum retest interval has passed, whatever its results "
    "were. Each panel's interval is tuned on other patients, to hide the fewest important results.",
    "rules": "Omits a panel whose last results are recent and lie in given ranges. The rules are the user's "
    "own, or the best short ones that a search finds on other patients.",
    "flipped": "The same as threshold, with a share of the decisions reversed by chance.",
    "added-back": "The same as threshold, with a share of the omissions checked after all.",
    "greedy-last": "Omits a lab that a small network thinks unlikely to cross a normal limit. The network "
    "fills gaps with the last value.",
    "greedy-predicted": "Omits a lab that a small network thinks unlikely to cross a normal limit. The "
    "network fills gaps with its own predictions.",
    "one-step": "Omits what the forecast says is worth omitting in this draw, without looking further ahead.",
    "hindsight": "The same as one-step, but it sees the results first. No ward could use it.",
    "ppo": f"Proximal policy optimisation: {_AGENT}",
    "a2c": f"Advantage actor-critic: {_AGENT}",
    "dqn": f"A deep Q-network: {_AGENT}",
}
_BY_HARM = (
    "Omits each whole panel whose expected harm, from the forecast chances of an important result, is under "
    "the setting times its price, with a bonus for a tube or needle that is really spared."
)
MEASURES = {
    "tests omitted": "The share of the ordered results that were left out, also called the reduction. A "
    "stay's first draw is always checked, and does not count.",
    "wrong calls": "The share of omitted results that were predicted normal and were abnormal, or the "
    "reverse. Accuracy is the rest.",
    "transition": "A move between normal and abnormal. It is missed if the result is omitted.",
    "new critical": "A result beyond a critical limit, when the lab's previous result was not.",
    "sharp change": "A large move from the last value that the policy saw. So each policy has its own count "
    "of sharp changes, and of important results: one that omits more compares with older values.",
    "action limit": "A limit between normal and critical, at which a clinician would act.",
    "important result": "A new critical, a sharp change, or a result beyond an action limit when the last "
    "seen value was not. It is hidden if it is omitted.",
    "important event": "A sharp change, or the passing of an action limit.",
    "value error": "How far an omitted result lay from its predicted value, in widths of the normal range.",
    "return": "A stay's total reward: what its omissions earn, less the penalties that the leaderboards "
    "list.",
    "draw, panel, needle": "A draw is the labs taken at one time, and a panel is the labs that are run and "
    "billed together. Each is avoided only if all its labs are omitted, and a needle only if no other blood "
    "test is left.",
}
_INPUTS = {"time": ["time gaps"], "demographics": ["sex", "race"]}
_VARIANTS = {
    ("necessity", "wrong"): "the chance of a wrong call as its necessity score",
    ("coming_draw", False): "no knowledge of the coming draw's time and orders",
}
_NOT_OPTIONS = {"kind", "base", "policies", "guarded", "train_frontier"}


def methods(run: RunTables) -> Section:
    """Make the section on the methods and terms of a run that compares policies."""
    blocks: list[Block] = [
        "Each stay is replayed draw by draw. A predictor forecasts the ordered labs and scores how necessary "
        "each is. A policy then checks or omits each, and neither ever sees an omitted result. These are the "
        "predictors:",
        Terms({name: _predictor(run, name) for name in run.config.predictors}),
        "A policy has one setting, and a higher one omits more. These are the policies:",
        Terms({name: explain_policy(spec) for name, spec in run.config.policies.items()}),
        "These are the measures:",
        Terms(MEASURES),
    ]
    if "limits" in run.tables:
        blocks.append(shown_limits(run.tables["limits"]))
    return Section(
        "Methods and terms", [*blocks, "This is how the figures were made:", Terms(_statistics(run))]
    )


def explain_policy(spec: Spec) -> str:
    """Say in a sentence or two what a policy does."""
    if spec.kind == "one-step" and getattr(spec, "objective", None) == "harm":
        return _BY_HARM
    return POLICIES.get(spec.kind) or _described(spec.kind, policy_kind(spec.kind))


def _statistics(run: RunTables) -> dict[str, str]:
    settings = "Every setting was chosen on validation patients, and the test patients chose nothing."
    if run.provenance.evaluates:
        settings = "Every setting was chosen in the source run, and these patients chose nothing."
    if run.config.cross_validates:
        settings = (
            f"The patients were divided into {run.config.folds} folds, and each fold was judged at the "
            "settings and rules that the others chose."
        )
    origin = {}
    if run.config.is_fixed or run.provenance.evaluates:
        origin["models"] = f"The predictors were fitted on {run.fitted_on}, and are used here unchanged."
    return origin | {
        "settings": settings,
        "95% interval": "From a bootstrap over patients, widened where counts are small. It leaves out the "
        "luck of training. A difference is clear if its interval does not hold zero.",
        "equal reduction": "Settings that were tuned to one target omit unlike shares of new patients' "
        "tests. So two policies are compared where their curves omit exactly the same share, between two "
        "settings. That interval is approximate: it joins the two curves' intervals, and narrows them as "
        "much as pairing the patients did at the tuned settings.",
        "seed": "The random start of one training. Each seed trains its own models on the same patients.",
    }


def _predictor(run: RunTables, name: str) -> str:
    """Explain a predictor by its kind, or by how it differs from the first one of that kind."""
    specs = run.config.predictors
    spec = specs[name]
    first = spec.base or next(other for other in specs if specs[other].kind == spec.kind)
    ours, theirs = (_flattened(specs[each].model_dump(exclude=_NOT_OPTIONS)) for each in (name, first))
    if first == name:
        text = PREDICTORS.get(spec.kind) or _described(spec.kind, predictor_kind(spec.kind))
        if spec.kind == PAPER.predictor:
            text += f" Here it has {listed(_option(key, ours[key]) for key in ('inputs', 'corruption'))}."
        return text
    changes = [_option(key, value) for key, value in ours.items() if value != theirs.get(key)]
    guarded_there = set(specs[first].guarded) & set(spec.policies)
    if bool(spec.guarded) != bool(guarded_there):
        changes.append("guards" if spec.guarded else "no guards")
    return f"The same as {first}, with {listed(changes)}." if changes else f"The same as {first}."


def _option(key: str, value: Any) -> str:
    """Write what follows "with" for one option of a predictor."""
    if key == "inputs":
        others = [name for each in value for name in _INPUTS.get(each, [each])]
        return f"{listed(['labs', *others])} as input" if others else "only labs as input"
    if key == "corruption":
        return f"{percent(value)} corruption (results hidden from it in training)"
    return _VARIANTS.get((key, value)) or f"{key.replace('_', ' ')} {value}"


def _flattened(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Give nested options one level, with keys such as "training learning_rate"."""
    flat = {}
    for key, value in options.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{key} ")
        else:
            flat[f"{prefix}{key}"] = tuple(value) if isinstance(value, list) else value
    return flat


def _described(kind: str, source: type) -> str:
    """Explain a kind by the first line of its class's own docstring."""
    first_line = (source.__doc__ or "").strip().partition("\n")[0]
    return f"The class {kind}. {first_line}".strip()
