"""Notice that one sample is a part of the other, as responders are of all who were asked."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from drrkhs._data.samples import Sample

FEWEST_OTHERS = 10  # rows of the whole that are not in the part
SURPRISE = 10.0  # rows of the part that would be new to the whole, were they drawn apart from it


def nested(samples: list[Sample], both_keys: list[np.ndarray]) -> list[Sample] | None:
    """Both, with their common rows marked and each in one group with its twin; or None."""
    order = 1 if len(samples[0]) > len(samples[1]) else -1
    (whole, part), (keys, part_keys) = samples[::order], both_keys[::order]
    if len(whole) < len(part) + FEWEST_OTHERS or not np.isin(part_keys[:100], keys).all():
        return None
    singles = np.sum(np.unique(keys, return_counts=True)[1] == 1)
    if len(part) * singles / len(whole) < SURPRISE:  # Good and Turing's estimate
        return None
    twins = _twins(keys, part_keys)
    if twins is None or np.ptp(np.log(whole.weights[twins] / part.weights)) > 1e-6:
        return None
    groups = np.arange(len(whole))
    if whole.groups is not None and part.groups is not None:
        groups = _joined(whole.groups, part.groups, twins)
    return [
        replace(whole, groups=groups, shared=np.bincount(twins, minlength=len(whole)) > 0),
        replace(part, groups=groups[twins], shared=np.ones(len(part), bool)),
    ][::order]


def _joined(groups: np.ndarray, part_groups: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """The whole's groups, joined wherever the part's labels tie their rows together."""
    count = 1 + max(groups.max(), part_groups.max())
    ties = sparse.coo_array((np.ones(len(twins)), (groups[twins], part_groups)), (count, count))
    return sparse.csgraph.connected_components(ties, directed=False)[1][groups]


def _twins(keys: np.ndarray, part_keys: np.ndarray) -> np.ndarray | None:
    """For each row of the part, an equal row of the whole. None is used twice."""
    order, part_order = np.argsort(keys, kind="stable"), np.argsort(part_keys, kind="stable")
    wanted = part_keys[part_order]
    repeat = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    places = np.searchsorted(keys[order], wanted) + repeat
    if places.max() >= len(keys) or np.any(keys[order[places]] != wanted):
        return None
    return order[places][np.argsort(part_order)]
