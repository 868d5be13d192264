"""Set entries beside each other and beside published figures, on the same datasets and splits.

A dataset is known by its name and its numbers of training and test series. Checksums would be too
strict, since the archives come in several formats.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cauker.analysis.published import (
    CREDITS,
    DEFAULT_PEER,
    FULL_NAMES,
    Published,
    as_count,
    read_published,
)
from cauker.analysis.ranks import GAP_DECIMALS, accuracy_matrix, mean_ranks, pairwise
from cauker.analysis.table import Score, summarise, tidy_table, with_files
from cauker.errors import InputError

MAX_OURS = 40
"""Every pair is tested, and each entry takes a row of the diagram."""
Datasets = set[tuple[str, tuple[int, int]]]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    name: str
    """For files: ucr, uea, official, 10-resamples, 5-shots-10-resamples."""
    title: str
    credit: str
    notes: list[str]
    entries: pd.DataFrame
    """Rows of `summarise`, best rank first, with `mean_rank` and how `ours` fares against each:
    `wins`, `ties`, `losses`, `p_value` and `p_holm`."""
    ours: pd.Series
    peer: pd.Series | None


def compare(
    scores: Sequence[Score], *, ours: str | None = None, peer: str | None = None
) -> list[Comparison]:
    """Every comparison that the scores allow. `ours` and `peer` are labels of entries."""
    scores = [score for score in scores if score.stage in ("final", "untrained")]
    splits = sorted({(score.shots or 0, score.resamples) for score in scores})
    found: list[Comparison] = []
    for shots, resamples in splits:
        alike = [s for s in scores if (s.shots or 0, s.resamples) == (shots, resamples)]
        for group, datasets, published in _groups(alike, is_official=(shots, resamples) == (0, 1)):
            comparison = _comparison(group, datasets, published, ours=ours, peer=peer)
            repeats = sum(other.name.partition("_")[0] == comparison.name for other in found)
            name = f"{comparison.name}_{repeats + 1}" if repeats else comparison.name
            found.append(replace(comparison, name=name))
    for option, label in ("ours", ours), ("peer", peer):
        if label is not None and not any(len(_named(each.entries, label)) for each in found):
            known = "; ".join(dict.fromkeys(one for each in found for one in each.entries.label))
            raise InputError(
                f"--{option} {label} is in no comparison. They hold: {known or 'nothing'}"
            )
    return found


def _groups(
    scores: list[Score], *, is_official: bool
) -> Iterator[tuple[list[Score], Datasets, Published | None]]:
    covered = []
    for published in map(read_published, CREDITS if is_official else ()):
        for group, datasets in _sharing(scores, within=set(published.sizes.items())):
            covered.append(datasets)
            yield group, datasets, published
    for group, datasets in _sharing(scores):
        # Runs alone are compared in the report's own sections.
        if datasets not in covered and any(score.source != "run" for score in group):
            yield group, datasets, None


def _sharing(
    scores: list[Score], within: Datasets | None = None
) -> list[tuple[list[Score], Datasets]]:
    """The scores with the datasets that all have. One that would leave none starts a new group."""
    groups: list[tuple[list[Score], Datasets]] = []
    for score in sorted(scores, key=lambda score: -len(score.sizes)):
        own = {dataset for dataset in score.sizes.items() if within is None or dataset in within}
        for group, shared in groups:
            if shared & own:
                group.append(score)
                shared.intersection_update(own)
                break
        else:
            groups += [([score], own)] if own else []
    return groups


def _comparison(
    scores: list[Score],
    datasets: Datasets,
    published: Published | None,
    *,
    ours: str | None,
    peer: str | None,
) -> Comparison:
    sizes = dict(sorted(datasets))

    def summarised(some: list[Score]) -> pd.DataFrame:
        some = [with_files(score, sizes) for score in some]
        if published:
            some = [_in_counts(score) for score in some]
        return summarise(tidy_table(some))

    # Runs and evaluations have different settings, so each kind is labelled among its own.
    kinds = [s for s in scores if s.source == "run"], [s for s in scores if s.source != "run"]
    entries = pd.concat([summarised(kind) for kind in kinds if kind], ignore_index=True)
    notes = _left_out(scores, sizes, published)
    chosen = [*_named(entries, ours).index, *_named(entries, peer).index]
    if len(entries) > MAX_OURS:
        notes.append(f"Shown: the {MAX_OURS} highest means of your {len(entries)}.")
        entries = entries.loc[entries.nlargest(MAX_OURS, "accuracy").index.union(chosen).unique()]
    if published:
        entries = pd.concat([entries, summarised(published.scores)], ignore_index=True)
    own = entries[entries.source != "published"]
    trained = own[own.source.isin(["run", "evaluation"]) & (own.stage == "final")]
    encoders = own[own.source != "reference"]
    subject = _highest(_named(own, ours), _named(entries, ours), trained, encoders, own)
    entries = _with_statistics(entries, subject)
    others, opponent = entries.drop(subject), None
    if len(others):
        opponent = _highest(_named(others, peer), _named(others, DEFAULT_PEER), others)
    name, title = _heading(scores[0], len(sizes), published)
    return Comparison(
        name=name,
        title=title,
        credit=published.credit if published else "",
        notes=notes,
        entries=entries,
        ours=entries.loc[subject],
        peer=None if opponent is None else entries.loc[opponent],
    )


def _in_counts(score: Score) -> Score:
    counts = {n: as_count(accuracy, score.sizes[n][1]) for n, accuracy in score.accuracies.items()}
    return replace(score, accuracies=counts)


def _with_statistics(entries: pd.DataFrame, ours: int) -> pd.DataFrame:
    accuracies, row = accuracy_matrix(entries), entries.index.get_loc(ours)
    signs = np.sign((accuracies[row] - accuracies).round(GAP_DECIMALS))
    p_values, corrected = pairwise(accuracies)
    against = pd.DataFrame(
        {
            "wins": (signs > 0).sum(1),
            "ties": (signs == 0).sum(1),
            "losses": (signs < 0).sum(1),
            "p_value": p_values[row],
            "p_holm": corrected[row],
        },
        index=entries.index,
    )
    against = against.astype(dict.fromkeys(["wins", "ties", "losses"], "Int64")).drop(ours)
    entries = entries.assign(mean_rank=mean_ranks(accuracies)).join(against)
    return entries.sort_values(["mean_rank", "accuracy"], ascending=[True, False])


def _named(entries: pd.DataFrame, name: str | None) -> pd.DataFrame:
    """Case is ignored unless it matters: minirocket is scored here, and MiniROCKET published."""
    if name is None:
        return entries[:0]
    name = FULL_NAMES.get(name.upper(), name)
    exact = entries[(entries.label == name) | (entries.configuration == name)]
    return exact if len(exact) else entries[entries.label.str.casefold() == name.casefold()]


def _highest(*choices: pd.DataFrame) -> int:
    """The entry with the highest mean in the first of `choices` that has any."""
    return next(entries for entries in choices if len(entries)).accuracy.idxmax()


def _left_out(
    scores: list[Score], shared: dict[str, tuple[int, int]], published: Published | None
) -> list[str]:
    scored = {dataset for score in scores for dataset in score.sizes.items()}
    notes = []
    if (most := len({name for name, _ in scored})) > len(shared):
        notes.append(f"Of the {most} datasets scored, {len(shared)} are shared by every row.")
    known = published.sizes if published else {}
    if namesakes := sorted({name for name, sizes in scored if known.get(name, sizes) != sizes}):
        notes.append(f"Left out for having other sizes than the archive's: {', '.join(namesakes)}.")
    return notes


def _heading(score: Score, datasets: int, published: Published | None) -> tuple[str, str]:
    parts = [f"{score.shots} shots"] if score.shots else []
    parts += [f"{score.resamples} resamples"] if score.resamples > 1 else []
    name = published.archive.lower() if published else "-".join(parts).replace(" ", "-")
    kind = f"{published.archive} dataset" if published else "dataset"
    splits = ", ".join(parts).replace("1 shots", "1 shot", score.shots == 1) or "official split"
    return name or "official", f"{datasets} {kind}{'s' * (datasets > 1)}, {splits}"
