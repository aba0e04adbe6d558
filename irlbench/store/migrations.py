"""Records of earlier formats, brought to today's as they are read. Their files stay as they are."""

import re
from collections.abc import Mapping
from typing import Any

# Format 1 had no warnings. Its doubts were among the remarks of `detail`, in these words.
DOUBTS = re.compile(
    r"the posterior lies far in the tail.*?scale of θ"
    r"|the log (?:is very unlikely|contradicts the stated|could not be checked).*?θ may be wrong"
)
LONG_LOG = "(with so many, intervals cover too little)"


def migrated(record: Mapping[str, Any], settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """`settings` are those of the record's cell. A folder may hold records of several formats."""
    row = record["row"]
    if "warnings" in row:
        return record
    warnings = DOUBTS.findall(row["detail"])
    if row["status"] == "unconverged":
        warnings = [row["detail"]]
    if LONG_LOG in row["detail"]:
        warnings.append("on so long a log of LinTS, the intervals cover too little")
    if row["status"] == "ok" and "data.log" in settings and "demonstrator_file" in settings:
        warnings.append("the log was checked by replays alone, which many a wrong log passes too")
    return {**record, "row": {**row, "warnings": warnings}}
