"""The report of a run that compares policies: the answer first, then the evidence."""

from dataclasses import replace
from pathlib import Path

from ...common.paths import RunPaths
from ..stored.results import StoredResults
from . import curves, patients, published, safety, sources
from .answer import among_rivals, answer, warnings
from .audit import audit_section
from .claims import judge_claims
from .committee import committee
from .export import export_section
from .leaderboards import differences, leaderboards
from .methods import methods
from .page import Caution, Section, write_report
from .paper import paper_answer, paper_sections
from .recommendation import evaluation
from .rules_file import write_rules
from .run_tables import Contest, RunTables
from .savings import savings

_TITLES = {
    "reduction": "Which lab tests could have been left out?",
    "paper": "Do the paper's claims hold?",
    "stewardship": "Which orders could stop, and what would be missed?",
}


def write_comparison(results: StoredResults, folder: Path) -> None:
    """Write `report.html`, with its `tables/` and `figures/`, into `folder`.

    A stewardship study also gets the committee's page on its own, and its rules as a config.
    """
    run, paths = RunTables(results), RunPaths(folder)
    for_committee = run.config.study == "stewardship"
    first_alone = paths.committee if for_committee else None
    write_report(folder, _TITLES[run.config.study], sections(run), run.synthetic, first_alone)
    if for_committee:
        write_rules(run, paths.rules)


def sections(run: RunTables) -> list[Section]:
    """Make the report's sections in order, without those that do not apply to the run."""
    on_the_paper, published_flow = [], []
    if run.config.study == "paper":
        claims = judge_claims(run)
        first = [paper_answer(run, claims)]
        on_the_paper, published_flow = paper_sections(run, claims), [published.FLOW]
    elif run.config.study == "stewardship":
        first = [_for_committee(run), among_rivals(run)]
    else:
        first = [answer(run, patients.shift_in_words(run))]

    def at_target(section: Section | None, contests: list[Contest]) -> Section | None:
        """Close a section of figures at the target by naming those of its contests that fell short."""
        return section and replace(section, blocks=[*section.blocks, *run.shortfall(contests)])

    every = [
        *first,
        at_target(patients.shift(run), run.omitting),
        at_target(sources.by_source(run), run.featured),
        *on_the_paper,
        leaderboards(run),
        None if on_the_paper else curves.trade_offs(run),
        differences(run),
        curves.reward_sweep(run),
        safety.stated_risk(run),
        at_target(safety.hidden_criticals(run), run.omitting),
        at_target(safety.calibration(run), run.featured),
        at_target(sources.forecast_fit(run), [run.headline]),
        at_target(patients.subgroups(run), run.featured),
        at_target(savings(run), run.omitting),
        at_target(_audit(run), run.omitting),
        curves.learning(run),
        patients.cohort(run, published_flow),
        export_section(run.tables.get("export")),
        methods(run),
    ]
    return [section for section in every if section]


def _for_committee(run: RunTables) -> Section:
    """Put what must be known first, such as whether an evaluation's limits held, on the committee's page."""
    page = committee(run)
    advice, *rest = page.blocks
    opening = " ".join([*evaluation(run), str(advice)])
    return replace(page, blocks=[*map(Caution, warnings(run)), opening, *rest])


def _audit(run: RunTables) -> Section | None:
    if (audit := run.tables.get("audit")) is None or "model" not in audit or audit.empty:
        return None
    return audit_section(
        run.marked(audit, audit.columns), (run.headline.predictor, run.policy_label(run.headline))
    )
