import torchsmelt


def chain(depth):
    """Views of which each takes a size from the one before, by way of 0-d tensor arithmetic."""
    tensor = "!torch.tensor"
    lines = [
        f"func.func @f(%x0: {tensor} {{torch.type_bound = !torch.vtensor<[6,4],f32>}})",
        f"-> {tensor} {{",
        "%one = torch.constant.int 1",
        "%rest = torch.constant.int -1",
    ]
    for i in range(depth):
        lines += [
            f"%n{i} = torch.aten.size.int %x{i}, %one : {tensor}, !torch.int -> !torch.int",
            f"%t{i} = torch.prim.NumToTensor.Scalar %n{i} : !torch.int -> {tensor}",
            f"%a{i} = torch.aten.abs %t{i} : {tensor} -> {tensor}",
            f"%k{i} = torch.aten.Int.Tensor %a{i} : {tensor} -> !torch.int",
            f"%s{i} = torch.prim.ListConstruct %k{i}, %rest",
            ": (!torch.int, !torch.int) -> !torch.list<int>",
            f"%x{i + 1} = torch.aten.view %x{i}, %s{i} : {tensor}, !torch.list<int> -> {tensor}",
        ]
    return torchsmelt.parse("\n".join([*lines, f"return %x{depth} : {tensor}", "}"]))


def test_a_chain_1001_deep_settles_in_as_few_rounds_as_one_of_13():
    manager = torchsmelt.PassManager("torch-function-to-torch-backend-pipeline")
    rounds = []
    for depth in (13, 1001):
        statistics = manager.run(module := chain(depth))
        rounds.append({r.name: len(r.rounds) for r in statistics.walk() if r.rounds})
        assert "-> !torch.vtensor<[4,6],f32> {" in torchsmelt.to_text(module)
        assert "?" not in torchsmelt.to_text(module)
    assert rounds[0] == rounds[1]
    assert list(rounds[0]) == ["torch-lower-to-backend-contract", "torch-backend-cleanup-pipeline"]
