"""The gradient of a table that is used twice, as when it is also the output layer."""

from functools import partial

from torch.fx import Graph

from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.graphs import aten, example


def accumulate_embeddings(graph: Graph) -> None:
    """Add the rows of an embedding's gradient to the table's other gradient, and not to zeros."""
    call = partial(graphs.call_on_examples, graph)
    for lookup in graph.find_nodes(
        op="call_function", target=aten.embedding_dense_backward.default
    ):
        grad, indices, _, padding, is_scaled = lookup.args
        users = list(lookup.users)
        if is_scaled or not isinstance(padding, int) or len(users) != 1:
            continue
        total, others = users[0], [x for x in users[0].all_input_nodes if x is not lookup]
        is_sum = total.target is aten.add.Tensor and len(others) == 1 and not total.kwargs
        if not is_sum or example(lookup).dtype != example(others[0]).dtype:
            continue
        if str(example(lookup).shape) != str(example(others[0]).shape):
            continue  # Comparing the symbolic sizes themselves would add guards.
        with graph.inserting_before(total):
            is_padding = call(aten.unsqueeze.default, call(aten.eq.Scalar, indices, padding), -1)
            rows = call(aten.masked_fill.Scalar, grad, is_padding, 0)
            updated = call(aten.index_put.default, others[0], [indices], rows, True)
        updated.meta = total.meta
        graphs.replace(total, updated)
        graph.erase_node(lookup)
