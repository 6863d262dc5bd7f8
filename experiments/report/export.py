"""How a hospital's own export was read: the `export` table of a run, and its section of the report."""

import pandas as pd

from ...common.spreadsheets import inert
from ..evaluation.suppression import FEWEST_PATIENTS
from .page import Block, Section, Table


def export_table(inventory: pd.DataFrame) -> pd.DataFrame:
    """Make a cohort's inventory fit to share: `kind, name, taken_for, note, rows`.

    What is written once may be about one patient: a stray name among the tests, a file named after a patient,
    a header in a table of patients. So an unused test or column is named only if it is empty or is filled for
    enough patients, and the others are merely counted. A rare test that was used keeps its name only.
    """
    is_common = (inventory["patients"] >= FEWEST_PATIENTS) | (inventory["rows"] == 0)
    is_named = is_common | (inventory["taken_for"] != "")
    named = inventory.assign(rows=inventory["rows"].where(is_common)).loc[is_named].drop(columns="patients")
    unnamed = [
        {"kind": kind, "name": f"({count:,} not named here)", "taken_for": "", "note": note}
        for (kind, note), count in inventory.loc[~is_named]
        .value_counts(["kind", "note"], sort=False)
        .to_dict()
        .items()
    ]
    table = pd.concat([named, pd.DataFrame(unnamed, columns=named.columns)] if unnamed else [named])
    table["name"] = table["name"].map(inert)
    return table.astype({"rows": float}).astype({"rows": "Int64"}).reset_index(drop=True)


def export_section(table: pd.DataFrame | None) -> Section | None:
    """Make the section on an `export` table, if the run has one."""
    if table is None:
        return None
    table = table.fillna({"name": "", "taken_for": "", "note": ""}).astype({"rows": "Int64"})
    is_used, is_column = table["taken_for"].to_numpy() != "", table["kind"].to_numpy() == "column"
    parts = (
        ("columns_used", is_used & is_column, ["name", "taken_for", "note"], "The columns that were used."),
        ("tests_used", is_used & ~is_column, ["name", "taken_for", "rows"], "The tests that were used."),
        ("not_used", ~is_used, ["kind", "name", "note", "rows"], "What was not used, with its filled rows."),
    )
    blocks: list[Block] = [
        "Check that each column was taken for the right thing. An "
        f"unused test or column of under {FEWEST_PATIENTS} patients is not named here, and neither is an "
        "unused table or a column in a table of patients, since the name could be a patient's. The "
        "inspect command names them all."
    ]
    for name, rows, columns, caption in parts:
        if rows.any():
            folded = caption.rstrip(".") if rows.sum() > 20 else ""
            blocks.append(Table(f"export_{name}", table.loc[rows, columns], caption, folded=folded))
    return Section("How the export was read", blocks)
