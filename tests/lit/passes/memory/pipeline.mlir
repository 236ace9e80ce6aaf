// RUN: smelt-opt %s --memory-planning-pipeline=donate=0:0 | filecheck %s

!four = !memory.buffer<[4], f32>

func.func private @kernel(!four, !four)

// CHECK-LABEL: func.func @a_functional_step_runs_in_its_argument
// CHECK-SAME:    %arg1: !memory.buffer<[64], ui8> {memory.arena}
// CHECK-NEXT:    %[[HIDDEN:.*]] = memory.view %arg1
// CHECK-NEXT:    loop.launch @kernel(%arg0) into (%[[HIDDEN]])
// CHECK-NEXT:    loop.launch @kernel(%[[HIDDEN]]) into (%arg0)
// CHECK-NEXT:    return %arg0
func.func @a_functional_step_runs_in_its_argument(%x: !four) -> !four {
  %hidden = memory.alloc : !four
  loop.launch @kernel(%x) into (%hidden)
  %next = memory.alloc : !four
  loop.launch @kernel(%hidden) into (%next)
  return %next : !four
}
