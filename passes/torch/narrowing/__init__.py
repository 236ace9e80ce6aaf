"""Making an f32 program narrow: its products in bf16 or in int8."""
