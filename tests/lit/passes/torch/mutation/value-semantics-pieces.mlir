// RUN: smelt-opt %s --torch-maximize-value-semantics --canonicalize | filecheck %s

!whole = !torch.tensor<[4],f32>
!half = !torch.tensor<[2],f32>

// CHECK-LABEL: func.func @after_a_write_one_piece_is_taken_again_and_not_all
// CHECK-NOT:     torch.aten.chunk
// CHECK:         %[[NEW:.*]] = torch.aten.slice_scatter %arg0, %arg1, %int0, %int0, %int2, %int1
// CHECK-NEXT:    torch.aten.slice.Tensor %[[NEW]], %int0, %int2, %int4, %int1
func.func @after_a_write_one_piece_is_taken_again_and_not_all(%x: !whole, %new: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %pieces = torch.aten.chunk %x, %int2, %int0 : !whole, !torch.int, !torch.int -> !torch.list<tensor>
  %first, %second = torch.prim.ListUnpack %pieces : !torch.list<tensor> -> !half, !half
  torch.overwrite.tensor.contents %new overwrites %first : !torch.vtensor<[2],f32>, !half
  %read = torch.copy.to_vtensor %second : !torch.vtensor<[2],f32>
  return %read : !torch.vtensor<[2],f32>
}
