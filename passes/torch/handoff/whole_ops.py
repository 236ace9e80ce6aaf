"""The composites that torch-mlir's pipelines leave whole, since a back end lowers them itself."""

_BY_SUBJECT = {
    "elementwise": """
        __and__.Scalar __and__.Tensor __lshift__.Scalar __or__.Tensor __rshift__.Scalar add.Scalar
        add.Tensor bitwise_and.Scalar clamp clamp.Tensor div.Scalar_mode div.Tensor_mode gelu
        gelu_backward hardtanh_backward isclose isfinite logical_and logical_not logical_or
        logical_xor logit polar pow.Scalar pow.Tensor_Scalar remainder.Scalar remainder.Tensor
        rsqrt rsub.Scalar sigmoid sub.Scalar sub.Tensor threshold_backward
    """,
    "reductions": """
        all all.dim any any.dim any.dims bincount cumprod cumsum frobenius_norm.dim kthvalue
        max max.dim min min.dim norm.Scalar prod prod.dim_int sort sum
        sum.dim_IntList
    """,
    "windows": """
        _adaptive_avg_pool3d adaptive_avg_pool3d adaptive_max_pool3d avg_pool1d avg_pool2d
        avg_pool3d convolution max_pool1d max_pool1d_with_indices max_pool2d
        max_pool2d_with_indices max_pool3d max_pool3d_with_indices max_unpool2d max_unpool3d unfold
    """,
    "resampling": """
        __interpolate.size_list_scale_list grid_sampler upsample_bilinear2d upsample_bilinear2d.vec
        upsample_nearest2d upsample_nearest2d_backward
    """,
    "indexing": """
        embedding embedding_bag.padding_idx gather index_select nll_loss_backward scatter.src
        scatter_add scatter_reduce.two slice_scatter
    """,
    "movement": """
        diag_embed diagonal reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
        replication_pad2d replication_pad3d slice.Tensor squeeze squeeze.dim transpose.int tril triu
    """,
    "algebra": "_linalg_det linalg_det",
    "creation": "arange.start_step empty.memory_format multinomial uniform",
}

WHOLE_OPS = tuple(f"aten.{name}" for names in _BY_SUBJECT.values() for name in names.split())
