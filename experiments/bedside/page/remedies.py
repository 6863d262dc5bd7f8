"""The readers' messages, with remedies that someone at the page can follow."""

import re

# A message is "cause; remedy". On the command line a remedy may set a key of `data`, which the page cannot.
_REWORDINGS = {
    r"choose with `--set data\.day_first[^;]*": "choose under Dates",
    r"set `data\.units\.[^`]*`": "give the unit in the lab's header, or in a column `unit`",
    r"name the patients' column in `data\.[^;]*": "name the patients' column `patient_id`",
    # Any other key is offered as a second way, after a way to mend the table.
    r", (or|name it in)\b[^;]*`(--set )?data\.[^;)]*": "",
}


def in_page_terms(message: str) -> str:
    """Reword a message so that it offers no remedy that only the command line has."""
    for remedy, reworded in _REWORDINGS.items():
        message = re.sub(remedy, reworded, message)
    return message
