"""Complex arithmetic, as real arithmetic on a pair of tensors."""
