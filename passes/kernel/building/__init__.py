"""Conversion of the torch dialect to kernels, with fusion and the choice of layouts."""
