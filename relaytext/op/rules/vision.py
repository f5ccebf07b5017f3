"""The operators of object detection."""

from __future__ import annotations

from relaytext.ir import TensorType, TupleType, Type
from relaytext.ir.short import shown
from relaytext.op.read.attributes import unlisted_number
from relaytext.op.read.resizing import extents
from relaytext.op.rules import rule
from relaytext.op.rules.image import image_with, rows_of
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, Shape, differ, product, shapes_differ, tensor, times


def _expect_shape(call: Site, role: str, shape: Shape) -> None:
    if shapes_differ(call.tensor(role).shape, shape):
        call.misfit(role, f"of the shape {shown(shape)}")


@rule("vision.roi_align vision.roi_pool")
def roi_pool(call: Site) -> TensorType:
    return image_with(call, {"N": rows_of(call, "rois", 5), **extents(call, "pooled_size")})


@rule("vision.multibox_prior")
def multibox_prior(call: Site) -> TensorType:
    data = call.tensor("data", 4)
    sizes, ratios = call.floats("sizes"), call.floats("ratios")
    if not sizes or not ratios:
        raise Refusal("sizes and ratios must each have an entry")
    for name in ("steps", "offsets"):
        call.floats(name, 2)
    return tensor((1, product((*data.shape[2:], len(sizes) + len(ratios) - 1)), 4), data.dtype)


@rule("vision.multibox_transform_loc")
def multibox_transform_loc(call: Site) -> TupleType:
    scores, locations = call.tensor("class_probabilities", 3), call.tensor("locations", 2)
    batch, _, count = scores.shape
    anchors = call.tensor("anchors", 3)
    call.floats("variances", 4)
    _expect_shape(call, "anchors", (anchors.shape[0], count, 4))
    if any(differ(locations.shape[1], times(each, 4)) for each in (count, anchors.shape[1])):
        call.misfit("locations", "four numbers for each anchor")
    return TupleType((tensor((batch, anchors.shape[1], 6), scores.dtype), tensor((batch,), "int32")))


@rule("vision.proposal")
def proposal(call: Site) -> TensorType:
    scores = call.tensor("class_probabilities", 4)
    batch, _, height, width = scores.shape
    anchors = product([len(call.floats(name)) for name in ("scales", "ratios")])
    _expect_shape(call, "class_probabilities", (batch, times(anchors, 2), height, width))
    _expect_shape(call, "box_deltas", (batch, times(anchors, 4), height, width))
    _expect_shape(call, "im_info", (batch, 3))
    return tensor((times(batch, call.integer("rpn_post_nms_top_n")), 5), scores.dtype)


@rule("vision.get_valid_counts")
def get_valid_counts(call: Site) -> TupleType:
    data = call.tensor("data", 3)
    call.tensor("score_threshold", 0)
    return TupleType((tensor(data.shape[:1], "int32"), data, tensor(data.shape[:2], "int32")))


@rule("vision.non_max_suppression")
def non_max_suppression(call: Site) -> Type:
    data = call.tensor("data", 3)
    _expect_shape(call, "valid_count", data.shape[:1])
    _expect_shape(call, "indices", data.shape[:2])
    for role in ("valid_count", "indices", "max_output_size"):
        call.integers(role)
    for role in ("max_output_size", "iou_threshold"):
        call.tensor(role, 0)
    if not call.flag("return_indices"):
        return data
    return TupleType((tensor(data.shape[:2], "int32"), tensor((data.shape[0], 1), "int32")))


def _check_scores(call: Site, box_axis: int) -> tuple[TensorType, TensorType]:
    boxes, scores = call.tensor("boxes", 3), call.tensor("scores", 3)
    if differ(boxes.shape[2], 4):
        call.misfit("boxes", "four numbers each")
    if shapes_differ(boxes.shape[:2], (scores.shape[0], scores.shape[box_axis])):
        raise Refusal(f"the scores {shown(scores)} are not those of the boxes {shown(boxes)}")
    return boxes, scores


@rule("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(call: Site) -> TupleType:
    boxes, scores = _check_scores(call, box_axis=2)
    for role in ("max_boxes_per_class", "iou_threshold", "score_threshold"):
        call.tensor(role, 0)
    call.integers("max_boxes_per_class")
    batch, count = boxes.shape[0], times(scores.shape[1], boxes.shape[1])
    if call.text("output_format") == "onnx":
        return TupleType((tensor((times(batch, count), 3), "int64"), tensor((1,), "int64")))
    indices, kept = tensor((batch, count, 2), "int64"), tensor((batch, count), "float32")
    return TupleType((indices, kept, tensor((batch,), "int64")))


@rule("vision.regular_non_max_suppression")
def regular_non_max_suppression(call: Site) -> TupleType:
    boxes, _ = _check_scores(call, box_axis=1)
    kept = (boxes.shape[0], int(unlisted_number(call, "max_detections")))
    column = tensor(kept, "float32")
    return TupleType((tensor((*kept, 4), "float32"), column, column, tensor(kept[:1], "int32")))
