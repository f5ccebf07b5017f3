"""The operators of object detection. Where TVM leaves the rest of a result open, it is -1 or 0 here."""

from __future__ import annotations

from typing import Any

import numpy

from relaytext.evaluation.kernels import kernel
from relaytext.evaluation.kernels.image import round_away
from relaytext.op.arrays import Array
from relaytext.op.read.attributes import unlisted_number
from relaytext.op.site import Site


def _best_first(scores: Array) -> Array:
    return (-scores).argsort(kind="stable")


def _overlaps(box: Array, others: Array) -> Any:
    """Intersection over union."""
    low, high = numpy.minimum(box[:2], box[2:]), numpy.maximum(box[:2], box[2:])
    lows, highs = numpy.minimum(others[:, :2], others[:, 2:]), numpy.maximum(others[:, :2], others[:, 2:])
    shared = (numpy.minimum(high, highs) - numpy.maximum(low, lows)).clip(0).prod(1)
    union = (high - low).prod() + (highs - lows).prod(1) - shared
    return numpy.where(union > 0, shared / union, 0)


def _survivors(boxes: Array, threshold: Any, most: int) -> list[int]:
    """The boxes, best first, that no better one overlaps by the threshold or more."""
    kept: list[int] = []
    is_alive = numpy.ones(len(boxes), "bool")
    for at in range(len(boxes)):
        if is_alive[at] and (most <= 0 or len(kept) < most):
            kept.append(at)
            is_alive &= _overlaps(boxes[at], boxes) < threshold
    return kept


def _filled(rows: Any, shape: tuple[int, ...], value: float, dtype: Any) -> Array:
    result = numpy.full(shape, value, dtype)
    if len(rows):
        result[: len(rows)] = rows
    return result


@kernel("vision.get_valid_counts")
def get_valid_counts(call: Site, data: Array, threshold: Array) -> tuple[Array, ...]:
    is_valid = data[..., call.integer("score_index")] > threshold
    if (class_column := call.integer("id_index")) >= 0:
        is_valid &= data[..., class_column] >= 0
    order = (~is_valid).argsort(1, kind="stable")
    is_kept = numpy.take_along_axis(is_valid, order, 1)
    boxes = numpy.where(is_kept[..., None], numpy.take_along_axis(data, order[..., None], 1), -1)
    return is_valid.sum(1), boxes, numpy.where(is_kept, order, -1)


@kernel("vision.non_max_suppression")
def non_max_suppression(
    call: Site, data: Array, counts: Array, indices: Array, most: Array, threshold: Array
) -> Any:
    boxes, chosen = numpy.full_like(data, -1), numpy.full(data.shape[:2], -1, "int32")
    totals = numpy.zeros((len(data), 1), "int32")
    for at, rows in enumerate(data):
        rows = rows[: max(int(counts[at]), 0)]
        order, kept = numpy.arange(len(rows)), numpy.arange(len(rows))
        if threshold > 0:
            order = _best_first(rows[:, call.integer("score_index")])[: max(call.integer("top_k"), 0) or None]
            rows = rows[order]
            kept = _unsuppressed(call, rows, int(most), threshold)
        if call.flag("invalid_to_bottom") and not call.flag("return_indices"):
            kept = kept[rows[kept, 0] >= 0]
            boxes[at, : len(kept)] = rows[kept]
        else:
            boxes[at, kept] = rows[kept]
        chosen[at, : len(kept)], totals[at] = indices[at, order[kept]], len(kept)
    return (chosen, totals) if call.flag("return_indices") else boxes


def _unsuppressed(call: Site, rows: Array, most: int, threshold: Array) -> Array:
    """A row without a positive score takes no part, and one of a negative class beats no other."""
    start, class_column = call.integer("coord_start"), call.integer("id_index")
    boxes, takes_part = rows[:, start : start + 4], rows[:, call.integer("score_index")] > 0
    classes = rows[:, class_column] if class_column >= 0 else numpy.zeros(len(rows))
    is_kept, count = numpy.ones(len(rows), "bool"), 0
    for at in range(len(rows)):
        if count == most:
            is_kept[at:] = False
            break
        if is_kept[at] and takes_part[at]:
            count += 1
            later = slice(at + 1, None)
            is_alike = call.flag("force_suppress") | (classes[later] == classes[at])
            are_rivals = takes_part[later] & is_alike & (classes[at] >= 0)
            is_kept[later] &= ~(are_rivals & (_overlaps(boxes[at], boxes[later]) >= threshold))
    return numpy.flatnonzero(is_kept)


def _selected(
    boxes: Array, scores: Array, most: int, overlap: Any, least_score: Any
) -> list[tuple[int, int]]:
    """The class and the box of each detection in one image. ``scores`` has a row for each class."""
    found = []
    for label, row in enumerate(scores):
        order = _best_first(row)[: (row > least_score).sum()]
        kept = _survivors(boxes[order], overlap, most) if overlap > 0 else []  # as in TVM
        found += [(label, int(order[at])) for at in kept]
    return found


@kernel("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    call: Site, boxes: Array, scores: Array, most: Array, *thresholds: Array
) -> Any:
    batch, room = len(scores), scores.shape[1] * scores.shape[2]
    found = [_selected(boxes[at], scores[at], int(most), *thresholds) for at in range(batch)]
    if call.text("output_format") == "onnx":
        rows = [(at, *pair) for at, pairs in enumerate(found) for pair in pairs]
        return _filled(rows, (batch * room, 3), 0, "int64"), [len(rows)]
    indices = [_filled(pairs, (room, 2), 0, "int64") for pairs in found]
    kept = [
        _filled([scores[at][pair] for pair in pairs], (room,), 0, "float32") for at, pairs in enumerate(found)
    ]
    return indices, kept, list(map(len, found))


@kernel("vision.regular_non_max_suppression")
def regular_non_max_suppression(call: Site, boxes: Array, scores: Array) -> Any:
    room, most = (int(unlisted_number(call, name)) for name in ("max_detections", "max_detections_per_class"))
    thresholds = [numpy.float32(unlisted_number(call, name)) for name in ("iou_threshold", "score_threshold")]
    first_class = scores.shape[2] - int(unlisted_number(call, "num_classes"))  # after the background
    results = []
    for image, table in zip(boxes, scores[..., first_class:].swapaxes(1, 2), strict=True):
        labels, places = numpy.array(_selected(image, table, most, *thresholds), "int64").reshape(-1, 2).T
        best = _best_first(table[labels, places])[:room]
        columns = image[places[best]], labels[best], table[labels, places][best]
        results.append(
            [*(_filled(each, (room, *each.shape[1:]), 0, "float32") for each in columns), len(best)]
        )
    return list(zip(*results, strict=True))


@kernel("vision.multibox_prior")
def multibox_prior(call: Site, data: Array) -> Array:
    (height, width), sizes, ratios = data.shape[2:], call.floats("sizes"), call.floats("ratios")
    (step_y, step_x), (offset_y, offset_x) = call.floats("steps"), call.floats("offsets")
    ys = (numpy.arange(height) + offset_y) * (step_y if step_y > 0 else 1 / height)
    xs = (numpy.arange(width) + offset_x) * (step_x if step_x > 0 else 1 / width)
    extents = [(size, size) for size in sizes]
    extents += [(sizes[0] * ratio**0.5, sizes[0] / ratio**0.5) for ratio in ratios[1:]]
    halves = numpy.array(extents) * (height / width, 1) / 2
    centres = numpy.stack(numpy.meshgrid(xs, ys), -1)[:, :, None]
    boxes = numpy.concatenate([centres - halves, centres + halves], -1).reshape(1, -1, 4)
    return boxes.clip(0, 1) if call.flag("clip") else boxes


@kernel("vision.multibox_transform_loc")
def multibox_transform_loc(call: Site, probabilities: Array, locations: Array, anchors: Array) -> Any:
    low, high = anchors[0, :, :2], anchors[0, :, 2:]
    moves = locations.reshape(len(locations), -1, 4) * numpy.array(call.floats("variances"), locations.dtype)
    centres = (low + high) / 2 + moves[..., :2] * (high - low)
    halves = numpy.exp(moves[..., 2:]) * (high - low) / 2
    boxes = numpy.concatenate([centres - halves, centres + halves], -1)
    if call.flag("clip"):
        boxes = boxes.clip(0, 1)
    keeps_background = call.flag("keep_background")
    candidates = probabilities if keeps_background else probabilities[:, 1:]
    labels, scores = candidates.argmax(1), candidates.max(1)
    is_valid = scores >= numpy.float32(call.number("threshold"))
    if keeps_background:  # a box that scores too low becomes background
        labels, is_valid = labels * is_valid, numpy.ones_like(is_valid)
    rows = numpy.concatenate([labels[..., None], scores[..., None], boxes], -1)
    found = [
        _filled(each[valid], each.shape, -1, "float64") for each, valid in zip(rows, is_valid, strict=True)
    ]
    return found, is_valid.sum(1)


def _anchors(call: Site, height: int, width: int) -> Array:
    """The corners of each anchor at each place, in the order of rows, columns and anchors."""
    stride, ratios = call.integer("feature_stride"), numpy.array(call.floats("ratios"))[:, None]
    widths = round_away(numpy.sqrt(numpy.floor(stride * stride / ratios)))
    extents = (
        numpy.stack([widths, round_away(widths * ratios)], -1) * numpy.array(call.floats("scales"))[:, None]
    )
    halves = (extents.reshape(-1, 2) - 1) / 2
    centres = (
        numpy.stack(numpy.meshgrid(range(width), range(height)), -1)[:, :, None] * stride + (stride - 1) / 2
    )
    return numpy.concatenate([centres - halves, centres + halves], -1)


@kernel("vision.proposal")
def proposal(call: Site, probabilities: Array, deltas: Array, im_info: Array) -> Array:
    batch, _, height, width = probabilities.shape
    anchors, stride = _anchors(call, height, width), call.integer("feature_stride")
    count, wanted = anchors.shape[2], call.integer("rpn_post_nms_top_n")
    result = numpy.empty((batch, wanted, 5))
    for at, (image_height, image_width, scale) in enumerate(im_info):
        moves = deltas[at].reshape(count, 4, height, width).transpose(2, 3, 0, 1)
        boxes = anchors + moves if call.flag("iou_loss") else _moved(anchors, moves)
        boxes = boxes.clip(0, [image_width - 1, image_height - 1] * 2)
        scores = probabilities[at, count:].transpose(1, 2, 0).copy()
        scores[int(image_height / stride) :], scores[:, int(image_width / stride) :] = -1, -1
        least = call.integer("rpn_min_size") * scale
        is_small = (boxes[..., 2:] - boxes[..., :2] + 1 < least).any(-1)
        boxes[is_small] += numpy.array([-1, -1, 1, 1]) * least / 2
        scores[is_small] = -1
        boxes = boxes.reshape(-1, 4)[
            _best_first(scores.ravel())[: max(call.integer("rpn_pre_nms_top_n"), 0) or None]
        ]
        kept = _proposals(boxes, call.number("threshold"), wanted)
        result[at, :, 0], result[at, :, 1:] = at, boxes[numpy.resize(kept, wanted)]
    return result.reshape(-1, 5)


def _moved(anchors: Array, moves: Array) -> Array:
    extents = anchors[..., 2:] - anchors[..., :2] + 1
    centres = (anchors[..., :2] + anchors[..., 2:]) / 2 + moves[..., :2] * extents
    halves = (numpy.exp(moves[..., 2:]) * extents - 1) / 2
    return numpy.concatenate([centres - halves, centres + halves], -1)


def _proposals(boxes: Array, threshold: float, most: int) -> list[int]:
    """Here corners are pixels, and an overlap must be above the threshold."""
    return _survivors(boxes + numpy.array([0, 0, 1, 1]), numpy.nextafter(threshold, 2), most)
