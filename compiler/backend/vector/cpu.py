"""The processor for which code is written."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: str
    target: str
    """A name of `TARGETS`."""
    converts_halves: bool
    """Whether it has instructions between f16 and f32."""
    x86_widths: tuple[int, ...] = ()
    """The bits of its vectors of bytes, where it has AVX2's or AVX-512's instructions for them."""
    fuses_products: bool = True
    """Whether its multiply-add rounds only once."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")
