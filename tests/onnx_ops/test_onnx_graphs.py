"""Subgraphs and sequences: each program is compiled once, and called with several sizes."""

import numpy as np
import onnx
import pytest
from onnx_cases import assert_same, by_onnxruntime, compiled, floats, integers

import torchsmelt

TRUE, FALSE = np.array(True), np.array(False)


def model_of(graph, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> main {graph}')


PROGRAMS = {
    "branches of different sizes": (
        """(bool c, float[n] x) => (float[?] y) {
          y = If(c) <then_branch = a () => (float[?] twice) { twice = Concat<axis = 0>(x, x) },
                     else_branch = b () => (float[?] negated) { negated = Neg(x) }>
        }""",
        [(TRUE, floats(3)), (FALSE, floats(2))],
    ),
    "a counted loop that collects": (
        """(int64 count, float[n] x) => (float[n] last, float[?, n] all) {
          last, all = Loop(count, "", x) <body = b (int64 i, bool c, float[n] s) => (bool d, t, u) {
            d = Identity(c)  f = Cast<to = 1>(i)  t = Add(s, f)  u = Neg(s)
          }>
        }""",
        [(np.array(4), floats(3)), (np.array(1), floats(7))],
    ),
    "a loop that stops by its condition": (
        """(bool begins, float[2] x) => (float[2] last, float[?, 2] all) <float far = {1e6}> {
          last, all = Loop("", begins, x) <
            body = b (int64 i, bool c, float[2] s) => (bool d, t, float[2] u) {
            t = Add(s, s)  u = Identity(s)  size = ReduceL1<keepdims = 0>(t)  d = Less(size, far)
          }>
        }""",
        [(TRUE, floats(2)), (TRUE, floats(2) * 1e6), (FALSE, floats(2))],
    ),
    "a state that grows": (
        """(int64 count, float[n] x) => (float[?] y) {
          y = Loop(count, "", x) <body = b (int64 i, bool c, float[?] s) => (bool d, float[?] t) {
            d = Identity(c)  total = ReduceSum(s)  t = Concat<axis = 0>(s, total)
          }>
        }""",
        [(np.array(5), floats(2)), (np.array(0), floats(1))],
    ),
    "pieces of any size, joined": (
        """(int64 count, float[2, n] x) => (float[2, ?] y)
          <int64[1] zero = {0}, int64[1] one = {1}> {
          none = SequenceEmpty()
          all = Loop(count, "", none) <
            body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity(c)  end = Unsqueeze(i, zero)  piece = Slice(x, zero, end, one)
            t = SequenceInsert(s, piece)
          }>
          y = ConcatFromSequence<axis = -1>(all)
        }""",
        [(np.array(6), floats(2, 4)), (np.array(2), floats(2, 9))],
    ),
    "a scan along other axes, backwards": (
        """(float[b] s, float[b, t] x, float[t, b] z) => (float[b] last, float[b, t] y) {
          last, y = Scan(s, x, z) <
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[b] h, float[b] p, float[b] q) => (float[b] g, float[b] out) {
              m = Mul(h, p)  g = Add(m, q)  out = Tanh(g)
            }>
        }""",
        [(floats(2), floats(2, 5), floats(5, 2)), (floats(3), floats(3, 1), floats(1, 3))],
    ),
    "a scan within a scan": (
        """(float[a, b] x) => (float[a, b] y) <float zero = {0}> {
          y = Scan(x) <num_scan_inputs = 1, body = rows (float[b] row) => (float[b] sums) {
            total, sums = Scan(zero, row) <num_scan_inputs = 1,
              body = cells (float s, float cell) => (float t, float u) {
                t = Add(s, cell)  u = Identity(t)
              }>
          }>
        }""",
        [(floats(3, 4),), (floats(1, 2),)],
    ),
    "sequences of a constant length": (
        """(float[3, n] x) => (float[?, n] y, int64 count, float[1, n] z) <int64 one = {1}> {
          rows = SplitToSequence(x)
          fewer = SequenceErase(rows, one)
          more = SequenceInsert(fewer, x, one)
          mapped = SequenceMap(more) <
            body = b (float[?, n] row) => (float[?, n] r) { r = Abs(row) }>
          y = ConcatFromSequence<axis = 0>(mapped)
          count = SequenceLength(mapped)
          pair = SequenceConstruct(x, y)
          z = SequenceAt(rows, one)
        }""",
        [(floats(3, 2),), (floats(3, 5),)],
    ),
    "pieces of a split, in any number": (
        """(float[n, 2] x, int64[k] lengths) => (float[?, 2] y, float[?] z, row, rest, flat)
          <int64 two = {2}, int64 last = {-1}, int64[1] zero = {0}> {
          pieces = SplitToSequence(x, lengths)  count = SequenceLength(pieces)
          none = SequenceEmpty()
          all = Loop(count, "", none) <
            body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
              d = Identity(c)  piece = SequenceAt(pieces, i)
              sums = ReduceMean<keepdims = 0>(piece, zero)  t = SequenceInsert(s, sums)
            }>
          y = ConcatFromSequence<axis = 0, new_axis = 1>(all)  z = ConcatFromSequence<axis = 0>(all)
          rows = SplitToSequence<keepdims = 0>(x)  row = SequenceAt(rows, last)
          flat = ConcatFromSequence<axis = -1>(rows)
          pairs = SplitToSequence(x, two)  rest = SequenceAt(pairs, last)
        }""",
        [(floats(5, 2), np.array([1, 3, 1])), (floats(4, 2), np.array([4]))],
    ),
    "a squeeze that only an empty tensor escapes": (
        """(float[2, n] x) => (y) <int64[1] zero = {0}, int64[1] one = {1}> {
          first = Slice(x, zero, one, one)  width = Shape<start = 1>(first)  c = Equal(width, one)
          y = If(c) <then_branch = a () => (s) { s = Squeeze(first, one) },
                     else_branch = b () => (t) { t = Identity(first) }>
        }""",
        [(floats(2, 3),), (floats(2, 1),)],
    ),
    "an optional": (
        """(int64[n] x) => (bool has, int64[n] y) {
          maybe = Optional(x)  has = OptionalHasElement(maybe)  y = OptionalGetElement(maybe)
        }""",
        [(integers(3),)],
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_oracles_values(name, tmp_path):
    graph, calls = PROGRAMS[name]
    model = model_of(graph)
    program, names = compiled(model, tmp_path), [each.name for each in model.graph.input]
    for arguments in calls:
        expected = by_onnxruntime(model, dict(zip(names, arguments, strict=True)))
        assert_same(program(*arguments), expected)


def test_a_scan_of_opset_8_has_a_batch(tmp_path):
    graph = """(float[b] s, float[b, t] x) => (float[b] last, float[b, t] y) {
      last, y = Scan("", s, x) <num_scan_inputs = 1,
        body = b (float h, float p) => (float g, float o) {
        g = Add(h, p)  o = Identity(g)
      }>
    }"""
    first, x = floats(2), floats(2, 3)
    sums = first[:, None] + x.cumsum(1)
    assert_same(compiled(model_of(graph, 8), tmp_path)(first, x), [sums[:, -1], sums])


def test_of_two_ranks_the_one_that_later_ops_suit_is_compiled(tmp_path):
    graph = """(float[2, n] x) => (y) <int64[1] one = {1}> {
      width = Shape<start = 1>(x)  is_thin = Equal(width, one)
      rows = If(is_thin) <then_branch = a () => (s) { s = Squeeze(x, one) },
                          else_branch = b () => (t) { t = Identity(x) }>
      y = Einsum<equation = "ij->i">(rows)
    }"""
    program, x = compiled(model_of(graph), tmp_path), floats(2, 3)
    assert_same(program(x), [x.sum(1)])
    with pytest.raises(torchsmelt.RunError, match="If: its condition must be False"):
        program(floats(2, 1))


def test_scanned_inputs_must_be_equally_long(tmp_path):
    graph = """(float[a] x, float[b] z) => (float[?] y) {
      y = Scan(x, z) <num_scan_inputs = 2,
        body = b (float p, float q) => (float r) { r = Add(p, q) }>
    }"""
    with pytest.raises(torchsmelt.ArgumentError, match="dimension 0 must be 2"):
        compiled(model_of(graph), tmp_path)(floats(2), floats(3))
