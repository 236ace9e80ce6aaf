"""Write dialects/torch/schemas.tsv from the installed PyTorch and torch-mlir."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch_mlir.dialects import _torch_ops_gen

TABLE = Path(__file__).parent.parent / "dialects" / "torch" / "schemas.tsv"
NAMESPACES = ("aten", "prims")
TAGS = ("core", "data_dependent_output", "dynamic_output_shape", "nondeterministic_seeded")

_RANGE = "int quant_min, int quant_max, ScalarType dtype"
_PER_TENSOR = f"Tensor input, float scale, int zero_point, {_RANGE}"
_PER_CHANNEL = f"Tensor input, Tensor scales, Tensor? zero_points, int axis, {_RANGE}"
_PER_GROUP = f"Tensor input, Tensor scales, Tensor? zero_points, {_RANGE}, int group_size"
_OUT = "ScalarType? out_dtype=None"
_REGIONS = "Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width"

# Ops that torch-mlir names and plain PyTorch does not.
FOREIGN = {
    "hop_flex_attention": "(Tensor query, Tensor key, Tensor value, float? scale, bool return_lse, "
    "bool return_max_scores) -> (Tensor output, Tensor? logsumexp, Tensor? max_scores)",
    "onnx.rotary_embedding": "(Tensor input, Tensor position_ids, Tensor cos_cache, "
    "Tensor sin_cache, int interleaved, int is_packed_batching, int num_heads, "
    "int rotary_embedding_dim, float scale) -> Tensor",
    "per_tensor_affine.create": "(Tensor int_repr, float scale, int offset) -> Tensor",
    "quantized_decomposed.dequantize_per_channel": f"({_PER_CHANNEL}, {_OUT}) -> Tensor",
    "quantized_decomposed.dequantize_per_channel_group": f"({_PER_GROUP}, {_OUT}) -> Tensor",
    "quantized_decomposed.dequantize_per_tensor": f"({_PER_TENSOR}, {_OUT}) -> Tensor",
    "quantized_decomposed.quantize_per_channel": f"({_PER_CHANNEL}) -> Tensor",
    "quantized_decomposed.quantize_per_channel_group": f"({_PER_GROUP}) -> Tensor",
    "quantized_decomposed.quantize_per_tensor": f"({_PER_TENSOR}) -> Tensor",
    "torchvision.deform_conv2d": "(Tensor input, Tensor weight, Tensor offset, Tensor mask, "
    "Tensor bias, int stride_h, int stride_w, int pad_h, int pad_w, int dilation_h, "
    "int dilation_w, int groups, int offset_groups, bool use_mask) -> Tensor",
    "torchvision.nms": "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    "torchvision.roi_align": f"({_REGIONS}, int sampling_ratio, bool aligned) -> Tensor",
    "torchvision.roi_pool": f"({_REGIONS}) -> (Tensor, Tensor)",
    "valsem.aten.bernoulli.float": "(Tensor self, float p=0.5, Generator? generator=None)"
    " -> Tensor",
}
FOREIGN_TAGS = {"valsem.aten.bernoulli.float": ["nondeterministic_seeded"]}


def tags_of(schema: Any) -> list[str]:
    tags = torch._C._get_operation_overload(schema.name, schema.overload_name)[2]
    return [name for name in TAGS if getattr(torch.Tag, name) in tags]


def table() -> str:
    in_torch_mlir = {
        op.OPERATION_NAME.removeprefix("torch.")
        for op in vars(_torch_ops_gen).values()
        if isinstance(getattr(op, "OPERATION_NAME", None), str)
    }
    rows = {name: (FOREIGN_TAGS.get(name, []), signature) for name, signature in FOREIGN.items()}
    for schema in torch._C._jit_get_all_schemas():
        name = f"{schema.name.replace('::', '.')}.{schema.overload_name}".removesuffix(".")
        if name.partition(".")[0] in NAMESPACES or name in in_torch_mlir.difference(FOREIGN):
            rows[name] = tags_of(schema), str(schema)[str(schema).index("(") :]
    return "".join(
        f"{name}\t{' '.join(['torch_mlir'] * (name in in_torch_mlir) + tags)}\t{signature}\n"
        for name, (tags, signature) in sorted(rows.items())
    )


if __name__ == "__main__":
    TABLE.write_text(table(), encoding="utf-8")
