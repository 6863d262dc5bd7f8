"""Which column of a hospital's own table holds what."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ....common.errors import DrawlessError
from ....common.settings import unknown
from ...measures import MeasureTable, plain_name
from ..sheets import Sheet
from .names import DEMOGRAPHICS, IDS, ROLE_PATTERNS, ROLES, NameMatcher, name_parts
from .time_columns import choose_time_columns, plain_words

QUALIFIERS = ("unit", "operator", "status", "specimen")
"""The columns that say how a value is meant. In a wide table, each lab may have its own, as in `K unit`."""
_SUFFIXES = {
    "unit": ("unit", "units", "uom"),
    "operator": ("operator", "comparator", "op", "sign", "modifier"),
    "status": ("status", "resultstatus"),
    "specimen": ("specimen", "specimentype", "sampletype"),
}
# Words of a header that may say whose a row is, unless they are about something else in it.
_OF_A_PERSON = re.compile(
    r"(id|name|nr|nummer)\b|#|\b(no|num|number|code|key|identifier|initials|who|pt|pat|case|fall|record|chart"
    r"|account|study|bed|room|nom|nombre|mrn|urn|ssn|nhs)\b|patient|person|subject|participant"
)
_OF_OTHER_THINGS = re.compile(
    r"specimen|sample|order|accession|result|test|lab|item|component|analy|panel|loinc|unit|status|provider"
    r"|doctor|physician|nurse|user|caregiver|event|measurement|observation|time|date|weight|height|location"
    r"|acid|fluid|lipid|valid|covid|\b(row|line|draw|day|tube|unnamed)"
)


@dataclass(frozen=True)
class ColumnMap:
    """Which column of one sheet holds what. Columns are given by their position in the header."""

    sheet: Sheet
    measures: MeasureTable
    roles: dict[str, int]
    """The position of each column of `data.columns` that the table has."""
    labs: dict[int, tuple[int, str | None]]
    """In a wide table, each lab's position: its measure and the unit in its header."""
    qualifiers: dict[tuple[int, str], int]
    """For a wide lab's position and one of `QUALIFIERS`, the position of that lab's own column."""
    possible_ids: list[int]
    """Without a column of patients: the positions of the unused columns that may tell them apart."""

    @property
    def unused(self) -> list[int]:
        """The positions of the columns that were taken for nothing."""
        used = {*self.roles.values(), *self.labs, *self.qualifiers.values()}
        return [at for at in range(len(self.sheet.header)) if at not in used]

    def header_of(self, role: str) -> str:
        """Return the header of the column that has this role."""
        return self.sheet.header[self.roles[role]]

    @property
    def is_long(self) -> bool:
        """Whether the table has one row a result, and not one column a lab."""
        return "lab" in self.roles and "value" in self.roles

    @property
    def is_patient_table(self) -> bool:
        """Whether this says who patients are, or whose stays are. Its `name` or `code` is then no lab's."""
        roles = set(self.roles)
        if "value" in roles or {"lab", "time"} <= roles:
            return False
        return set(IDS) <= roles or bool(roles & set(IDS) and roles & set(DEMOGRAPHICS))

    def missing_column(self) -> str | None:
        """Say why this is no table of results; None if it is one."""
        lab_or_vital = self.measures.is_lab | self.measures.is_vital
        if not self.is_long and not any(lab_or_vital[measure] for measure, _ in self.labs.values()):
            if "lab" in self.roles or "value" in self.roles:
                return no_column("value" if "lab" in self.roles else "lab")
            return "unknown format: expected the columns patient_id, time, lab and value, or one column a lab"
        return None if "time" in self.roles else no_column("time")


def no_column(role: str) -> str:
    """Word the error for a table that lacks a column."""
    return f"no column '{role}'; rename yours, or name it in `data.columns.{role}`"


def map_columns(
    sheet: Sheet, names: NameMatcher, shown: Mapping[str, int] = {}, row_numbers: Collection[int] = ()
) -> ColumnMap:
    """Work out which column holds what: by `data.columns` first, then by the common spellings.

    Args:
        sheet: The table.
        names: The user's mappings, and the measures.
        shown: Roles that the cells have shown, where the headers did not.
        row_numbers: The columns that have turned out to number the rows.
    """
    header = sheet.header
    spelled = [plain_name(name) for name in header]
    roles = _roles(sheet, names, shown, row_numbers)
    for role, position in list(roles.items()):
        if spelled.count(spelled[position]) > 1:
            if role not in ("result_time", "loinc", "order", "operator", "status"):
                raise DrawlessError(f"{sheet.label}: two columns are named '{header[position]}'")
            del roles[role]

    labs, qualifiers = {}, {}
    if "lab" not in roles or "value" not in roles:
        others = (position for position in range(len(header)) if position not in roles.values())
        labs = {position: found for position in others if (found := names.measure(header[position]))[0] >= 0}
    for position in labs:
        stems = (spelled[position], plain_name(name_parts(header[position])[1]))
        for role, suffixes in _SUFFIXES.items():
            own = [stem + suffix for stem in stems for suffix in suffixes if stem + suffix in spelled]
            if own:
                qualifiers[position, role] = spelled.index(own[0])
    if labs and "time" in roles:
        codes = [at for at in roles.values() if spelled[at] in ROLES["loinc"]]
        if codes and names.columns.get("specimen") is None:
            roles.setdefault("specimen", codes[0])
        # These cannot speak for several labs, and a column `Name` or `Unit` means something else here.
        for role in ("lab", "loinc", "order", "value", "unit", *(["operator"] if len(labs) > 1 else [])):
            roles.pop(role, None)

    possible_ids = []
    if "patient_id" not in roles and names.columns.get("patient_id") != "":
        # Ahead of the time, `Pt` is more likely the patient than the prothrombin time.
        labs = {at: lab for at, lab in labs.items() if spelled[at] != "pt" or at > roles.get("time", -1)}
        qualifiers = {key: at for key, at in qualifiers.items() if key[0] in labs}
        used = {*roles.values(), *labs, *qualifiers.values(), *row_numbers}
        free = [at for at in range(len(header)) if at not in used]
        possible_ids = [at for at in free if not _OF_OTHER_THINGS.search(plain_words(header[at]))]
        if "stay_id" in roles:
            of_people = (at for at in possible_ids if may_identify_people(header[at]))
            possible_ids = [at for at in of_people if not _is_place(header[at])]
    return ColumnMap(sheet, names.measures, roles, labs, qualifiers, possible_ids)


def _roles(
    sheet: Sheet, names: NameMatcher, shown: Mapping[str, int], row_numbers: Collection[int]
) -> dict[str, int]:
    spelled = [plain_name(name) for name in sheet.header]
    unbracketed = [plain_name(name_parts(name)[1]) for name in sheet.header]
    mapped = {role: plain_name(name) for role, name in names.columns.items()}
    roles = {role: spelled.index(name) for role, name in mapped.items() if name and name in spelled}
    roles |= shown

    def first_cells(position: int) -> list[str]:
        return [cell for row in sheet.first_rows() for cell in row[position : position + 1] if cell.strip()]

    def names_a_lab(position: int) -> bool:
        return any(names.measure(cell)[0] >= 0 for cell in first_cells(position))

    for role, spellings in ROLES.items():
        found = [row.index(name) for name in spellings for row in (spelled, unbracketed) if name in row]
        found = [at for at in dict.fromkeys(found) if at not in (*roles.values(), *row_numbers)]
        if role == "lab" and len(found) > 1:
            # `Test` may name the panel, beside a `Component` that names the lab.
            found.sort(key=lambda position: not names_a_lab(position))
        if found and role not in roles and mapped.get(role) != "":
            roles[role] = found[0]
    # Beside another id, `Study ID` may as well name the study.
    if "studyid" in spelled and not (roles.keys() & set(IDS) or "patient_id" in mapped):
        roles["patient_id"] = spelled.index("studyid")

    for position, name in enumerate(sheet.header):
        words = " ".join(re.findall(r"\w+", plain_words(name)))
        for role, pattern in ROLE_PATTERNS.items():
            if pattern.fullmatch(words) and position not in roles.values() and mapped.get(role) != "":
                roles.setdefault(role, position)

    free = [at for at in range(len(spelled)) if at not in roles.values()]
    for role, position in choose_time_columns(sheet.header, first_cells, roles, free).items():
        if mapped.get(role) != "":
            roles.setdefault(role, position)
    if "date" in roles and roles.setdefault("time", roles["date"]) == roles["date"]:
        del roles["date"]
    return roles


def may_identify_people(header: str) -> bool:
    """Tell whether a header, such as `Study ID` or `Name`, suggests that it says whose each row is."""
    return bool(_OF_A_PERSON.search(plain_words(header)))


def _is_place(header: str) -> bool:
    """Within a named stay, a change of place is a move, and not another patient."""
    return bool(re.search(r"bed|room|ward|icu|dep|class|type", plain_words(header)))


def require_mapped(names: NameMatcher, headers: list[list[str]]) -> None:
    """Refuse an entry of `data.columns` that is in none of the sheets' `headers`."""
    spelled = {plain_name(cell) for header in headers for cell in header}
    # In a table without a header, a patient's row has been taken for one. It has a number or a date.
    true_headers = [row for row in headers if not any(_is_data(cell, names.measures) for cell in row)]
    quotable = [cell for header in true_headers for cell in header]
    for name in names.columns.values():
        if name and plain_name(name) not in spelled:
            raise DrawlessError(
                unknown("column", name, quotable[:40]) if quotable else f"no header has the column '{name}'"
            )


def _is_data(cell: str, measures: MeasureTable) -> bool:
    return bool(re.fullmatch(r"[\d\W]+", cell)) and measures.find(cell) < 0
