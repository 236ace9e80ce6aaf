from fuzzer import fuzz


def test_mutated_lit_files_are_compiled_or_refused():
    outcomes, findings = fuzz(range(500))
    assert not findings, "\n".join(findings)
    assert min(outcomes["accepted"], outcomes["refused by the parser"]) > 50
