"""The .ts and .arff formats: `@` lines, then one series on each line after `@data`.

aeon reads both, but it lower-cases labels, needs a path rather than a member of a zip, and does
not say on which line a damaged file goes wrong.
"""

import re

import numpy as np

from cauker.data.labelled.cells import numbers
from cauker.data.labelled.records import Records
from cauker.data.labelled.source import Source

Lines = list[tuple[int, str]]
QUOTED_OR_PLAIN = r"""'[^']*'|"[^"]*"|[^,\s][^,]*"""


def read_ts(source: Source) -> Records:
    tags, data = _sections(source)
    header = {tag: text.split() for tag, text in tags}

    def is_set(tag: str) -> bool:
        return [word.lower() for word in header.get(tag, [])[:1]] == ["true"]

    if is_set("timestamps"):
        raise source.error("series with time stamps are not supported. Save the values alone")
    if not is_set("classlabel"):
        raise source.error("it has no classes: the header lacks '@classLabel true'")
    series, labels = [], []
    for at, line in data:
        *channels, label = line.split(":")
        if not channels:
            raise source.error("there is no ':' and label after the values. Is it cut off?", at)
        series.append(_channels(source, at, channels))
        labels.append(label.strip())
    declared = header["classlabel"][1:] or None
    return Records(series=series, labels=labels, lines=[at for at, _ in data], declared=declared)


def read_arff(source: Source) -> Records:
    tags, data = _sections(source)
    attributes = [text for tag, text in tags if tag == "attribute"]
    nominal = [index for index, text in enumerate(attributes) if text.endswith("}")]
    if len(nominal) != 1:
        cause = f"it needs one attribute that lists the classes in {{...}}, and has {len(nominal)}"
        raise source.error(cause)
    classes = attributes[nominal[0]].partition("{")[2][:-1]
    relational = any(text.lower().endswith("relational") for text in attributes)
    series, labels = [], []
    for at, line in data:
        if line.startswith("{"):
            raise source.error("sparse ARFF rows are not supported", at)
        quoted = "'" in line or '"' in line
        cells = re.findall(QUOTED_OR_PLAIN, line) if quoted else line.split(",")
        expected = 2 if relational else len(attributes)
        if len(cells) != expected:
            cause = f"this row has {len(cells)} cells instead of {expected}. Is it cut off?"
            raise source.error(cause, at)
        labels.append(_unquoted(cells.pop(min(nominal[0], expected - 1))))
        if relational:
            series.append(_channels(source, at, _unquoted(cells[0]).split("\\n")))
        else:
            series.append(numbers(source, at, cells)[None])
    declared = [_unquoted(name) for name in re.findall(QUOTED_OR_PLAIN, classes)]
    return Records(series=series, labels=labels, lines=[at for at, _ in data], declared=declared)


def _sections(source: Source) -> tuple[list[tuple[str, str]], Lines]:
    """The header as (lower-case tag, rest of its line), and the lines of data."""
    lines = [(at, line.strip()) for at, line in source.lines() if line.lstrip()[:1] not in "#%"]
    tags = []
    for index, (_, line) in enumerate(lines):
        if match := re.fullmatch(r"@(\w+)\s*(.*)", line):
            tags.append((match[1].lower(), match[2]))
            if tags[-1][0] == "data" and lines[index + 1 :]:
                return tags, lines[index + 1 :]
    raise source.error("there are no series after an '@data' line. Is it cut off?")


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"")


def _channels(source: Source, line: int, texts: list[str]) -> np.ndarray:
    channels = [numbers(source, line, text.split(",")) for text in texts]
    series = np.full((len(channels), max(map(len, channels))), np.nan)
    for row, channel in zip(series, channels, strict=True):
        row[: len(channel)] = channel
    return series
