"""Orders a graph's work into few, long segments, and writes the graph that calls them."""

import operator
from collections.abc import Mapping
from typing import TypeAlias

from torch.fx import Graph, Node

from lanewise.torch._constants import is_constant, sources_of
from lanewise.torch._nodes import Size
from lanewise.torch._rules import Operation
from lanewise.torch._saved import restore, saved_order
from lanewise.torch._segment import Segment, bases_of

# A node that PyTorch runs, or the operations of a segment.
Stage: TypeAlias = Node | list[Operation]


def schedule(
    graph: Graph, operations: list[Operation], symbols: Mapping[Size, Node]
) -> list[Stage]:
    """PyTorch's nodes move in front of the open segment if they can, and otherwise behind it.

    The segment ends with the first operation that needs one of the latter. Nodes with side effects
    or random results keep their order.
    """
    left = _left_nodes(graph, operations, symbols)
    by_last_node = {operation.nodes[-1]: operation for operation in operations}
    stages: list[Stage] = []
    segment: list[Operation] = []
    made: set[Node] = set()
    waiting: dict[Node, None] = {}

    def close() -> None:
        stages.extend([segment.copy(), *waiting] if segment else [])
        for each in segment, made, waiting:
            each.clear()

    for node in graph.nodes:
        if operation := by_last_node.get(node):
            if not waiting.keys().isdisjoint(bases_of(operation)):
                close()
            segment.append(operation)
            made.update(operation.results.values())
        elif node in left:
            if node.is_impure():
                close()
            if any(each in made or each in waiting for each in node.all_input_nodes):
                waiting[node] = None
            else:
                stages.append(node)
    return stages


def _left_nodes(
    graph: Graph, operations: list[Operation], symbols: Mapping[Size, Node]
) -> set[Node]:
    """Those that PyTorch must run."""
    made = {node for each in operations for node in (*each.nodes, *each.results.values())}
    wanted = [node for node in graph.nodes if node.is_impure()] + list(symbols.values())
    for operation in operations:
        for base in bases_of(operation):
            wanted += sources_of(base) if is_constant(base) else [base]

    left = set()
    while wanted:
        node = wanted.pop()
        if node not in left and node not in made:
            left.add(node)
            wanted += node.all_input_nodes
    return left


def write_graph(stages: list[Stage], symbols: Mapping[Size, Node]) -> Graph:
    graph = Graph()
    copies: dict[Node, Node] = {}
    restored: dict[Node, Node] = {}

    def for_pytorch(node: Node) -> Node:
        if node.op == "placeholder" and (order := saved_order(node)):
            if node not in restored:
                restored[node] = graph.call_function(restore, (copies[node], order))
            return restored[node]
        return copies[node]

    for stage, outputs in zip(stages, _outputs(stages), strict=True):
        if isinstance(stage, Node):
            copies[stage] = graph.node_copy(stage, for_pytorch)
            continue
        segment = Segment(stage, outputs, symbols)
        call = graph.call_function(segment.run, tuple(copies[node] for node in segment.inputs))
        for number, node in enumerate(outputs):
            copies[node] = graph.call_function(operator.getitem, (call, number))
    return graph


def _outputs(stages: list[Stage]) -> list[dict[Node, bool]]:
    """For each stage the results that later ones read, and whether PyTorch is among those."""
    is_exact: dict[Node, bool] = {}
    outputs: list[dict[Node, bool]] = []
    for stage in reversed(stages):
        if isinstance(stage, Node):
            outputs.append({})
            for node in stage.all_input_nodes:
                is_only_saved = stage.op == "output" and saved_order(node)
                is_exact[node] = not is_only_saved
        else:
            made = [node for operation in stage for node in operation.results.values()]
            outputs.append({node: is_exact[node] for node in made if node in is_exact})
            for operation in stage:
                for node in bases_of(operation):
                    is_exact.setdefault(node, False)
    return outputs[::-1]
