"""The .ts and .arff formats: `@` lines, then one series on each line after `@data`.

aeon reads both, but it lower-cases labels, needs a path rather than a member of a zip, and does
not say on which line a damaged file goes wrong.
"""

import re
from contextlib import suppress
from itertools import chain

import numpy as np

from cauker.data.labelled.cells import numbers
from cauker.data.labelled.records import Records, Roles
from cauker.data.labelled.source import Source
from cauker.data.labelled.times import stamp_ranks

Lines = list[tuple[int, str]]
QUOTED_OR_PLAIN = r"""'[^']*'|"[^"]*"|[^,\s][^,]*"""
OUTER_COLON = re.compile(r":(?![^()]*\))")
STAMP_AND_VALUE = re.compile(r"\(([^()]*),([^(),]*)\)")


def read_ts(source: Source, roles: Roles) -> Records:
    tags, data = _sections(source, roles)
    header = {tag: text.split() for tag, text in tags}

    def is_set(tag: str) -> bool:
        return [word.lower() for word in header.get(tag, [])[:1]] == ["true"]

    if not is_set("classlabel"):
        raise source.error("it has no classes: the header lacks '@classLabel true'")
    stamped = is_set("timestamps")
    texts, labels = [], []
    for at, line in data:
        values, colon, label = line.rpartition(":")
        if not colon:
            raise source.error("there is no ':' and label after the values. Is it cut off?", at)
        texts.append(OUTER_COLON.split(values) if stamped else _split(values, ":"))
        labels.append(label.strip())
    declared = header["classlabel"][1:] or None
    if stamped:
        lines = [at for at, _ in data]
        series = [_stamped(source, at, one) for at, one in zip(lines, texts, strict=True)]
        return Records(series=series, labels=labels, lines=lines, declared=declared)
    return _records(source, data, texts, labels, declared)


def read_arff(source: Source, roles: Roles) -> Records:
    tags, data = _sections(source, roles)
    attributes = [text for tag, text in tags if tag == "attribute"]
    nominal = [index for index, text in enumerate(attributes) if text.endswith("}")]
    if len(nominal) != 1:
        cause = f"it needs one attribute that lists the classes in {{...}}, and has {len(nominal)}"
        raise source.error(cause)
    label_first = nominal[0] == 0
    if not label_first and nominal[0] != len(attributes) - 1:
        raise source.error("the attribute that lists the classes must come first or last")
    classes = attributes[nominal[0]].partition("{")[2][:-1]
    relational = any(text.lower().endswith("relational") for text in attributes)
    texts, labels = [], []
    for at, line in data:
        if line.startswith("{"):
            raise source.error("sparse ARFF rows are not supported", at)
        label, values = _label_and_values(line, label_first)
        if not values or not (relational or values.count(",") + 2 == len(attributes)):
            raise source.error("this row needs one cell for each attribute. Is it cut off?", at)
        labels.append(label)
        texts.append(_split(values, "\\n"))
    declared = [_unquoted(name) for name in re.findall(QUOTED_OR_PLAIN, classes)]
    return _records(source, data, texts, labels, declared)


def _sections(source: Source, roles: Roles) -> tuple[list[tuple[str, str]], Lines]:
    """The header as (lower-case tag, rest of its line), and the lines of data."""
    for setting in roles.given():
        raise source.error(f"{setting}= is for tables, and this format names its own columns")
    lines = [(at, line.strip()) for at, line in source.lines() if line.lstrip()[:1] not in "#%"]
    tags = []
    for index, (_, line) in enumerate(lines):
        if match := re.fullmatch(r"@(\w+)\s*(.*)", line):
            tags.append((match[1].lower(), match[2]))
            if tags[-1][0] == "data" and lines[index + 1 :]:
                return tags, lines[index + 1 :]
    raise source.error("there are no series after an '@data' line. Is it cut off?")


def _split(text: str, mark: str) -> list[str]:
    """Finding that there is one channel is much faster than splitting."""
    return text.split(mark) if mark[0] in text else [text]


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"")


def _label_and_values(line: str, label_first: bool) -> tuple[str, str]:
    # A quoted label may hold commas, so it is found by its other quote.
    if label_first:
        comma = line.find(",", line.find(line[0], 1) if line[0] in "'\"" else 0)
        label, values = line[:comma], line[comma + 1 :]
    else:
        comma = line.rfind(",", 0, line.rfind(line[-1], 0, -1) if line[-1] in "'\"" else None)
        label, values = line[comma + 1 :], line[:comma]
    return _unquoted(label), _unquoted(values) if comma >= 0 else ""


def _records(
    source: Source,
    data: Lines,
    texts: list[list[str]],
    labels: list[str],
    declared: list[str] | None,
) -> Records:
    """`texts` holds each series' channels, as numbers between commas."""
    lines = [at for at, _ in data]
    if len(set(map(len, texts))) == 1 and all(map(all, texts)):
        with suppress(ValueError):  # Equal lengths without gaps, the usual case, are parsed in C.
            rows = list(chain.from_iterable(texts))
            block = np.loadtxt(rows, delimiter=",", comments=None, ndmin=2, max_rows=len(rows))
            block = block.reshape(len(texts), len(texts[0]), block.shape[1])
            return Records(series=block, labels=labels, lines=lines, declared=declared)
    series = [_channels(source, at, one) for at, one in zip(lines, texts, strict=True)]
    return Records(series=series, labels=labels, lines=lines, declared=declared)


def _stamped(source: Source, line: int, texts: list[str]) -> np.ndarray:
    """(channels, stamps), oldest first, with NaN where a channel lacks another's stamp."""
    points = [
        (at, *pair) for at, text in enumerate(texts) for pair in STAMP_AND_VALUE.findall(text)
    ]
    if not points or any(STAMP_AND_VALUE.sub("", text).strip(", \t?") for text in texts):
        raise source.error("with '@timeStamps true', each value is written as (time,value)", line)
    channels, stamps, values = zip(*points, strict=True)
    steps = stamp_ranks(source, [stamp.strip() for stamp in stamps], [line] * len(stamps))
    if len(set(zip(channels, steps.tolist(), strict=True))) < len(points):
        raise source.error("a channel has two values at the same time stamp", line)
    series = np.full((len(texts), steps.max() + 1), np.nan)
    series[channels, steps] = numbers(source, line, values)
    return series


def _channels(source: Source, line: int, texts: list[str]) -> np.ndarray:
    channels = [numbers(source, line, text.split(",")) for text in texts]
    series = np.full((len(channels), max(map(len, channels))), np.nan)
    for row, channel in zip(series, channels, strict=True):
        row[: len(channel)] = channel
    return series
