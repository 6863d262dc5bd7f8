"""A run's rules, as a config that applies them again."""

import json
from pathlib import Path
from textwrap import fill

import yaml

from ...common.overrides import Raw
from ..stored.folder import RunFolder
from .committee import what_to_do
from .proposals import proposals
from .run_tables import RunTables

# All else that changes what a rule skips, or what that is said to save and to miss.
_CARRIED = {"data", "max_draws", "savings"}


def write_rules(run: RunTables, path: Path) -> None:
    """Write the run's first set of rules, if it has any, with their guards and the data's settings."""
    proposal = next((each for each in proposals(run) if each.rules is not None), None)
    if proposal is None or proposal.rules is None:
        return
    rules, raw = proposal.rules.to_dict("records"), run.config.as_raw()
    lines = ["# Run these rules, as they stand or edited, with: drawless run rules.yaml [--data PATH]"]
    if run.synthetic:
        lines.append("# SYNTHETIC DATA: these rules mean nothing for a real patient.")
    lines += [_comment(what_to_do(run), ""), "extends: stewardship", "policies:", "  rules:"]
    searched_on = getattr(run.config.policies[proposal.contest.policy], "searched_on", None)
    if proposal.is_searched:
        # An evaluation applies the rules that its source run found.
        source = run.provenance.evaluates
        searched_on = (RunFolder(Path(source)) if source else run).provenance.fingerprint
    if searched_on:
        lines.append(f"    searched_on: {json.dumps(searched_on)}")
    lines.append("    skip:" if rules else "    skip: {}")
    for rule, words in zip(rules, proposal.marked_words(), strict=True):
        lines += [_comment(words, "      "), f"      {json.dumps(str(rule['order']))}:"]
        lines += [f"        {line}" for line in _as_yaml(json.loads(rule["rule"]))]

    if proposal.contest.policy in run.config.predictors[proposal.contest.predictor].guarded:
        lines += ["# The guards are part of every rule.", *_as_yaml({"guards": raw["guards"]})]
    else:
        lines += ["predictors: {forecaster: {guarded: [one-step]}}"]
    changed = run.config.model_dump(mode="json", include=_CARRIED, exclude_defaults=True)
    # The stewardship config has its own defaults for these.
    changed |= {key: raw[key] for key in ("fine_tune", "risk")}
    # As JSON, which is YAML too, a name such as 1e4 stays text.
    lines += [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in changed.items()]
    path.write_text("\n".join(lines) + "\n", "utf-8")


def _comment(text: str, indent: str) -> str:
    return fill(" ".join(text.split()), 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _as_yaml(value: Raw) -> list[str]:
    return yaml.safe_dump(value, default_flow_style=None, sort_keys=False, allow_unicode=True).splitlines()
