"""Groups the nodes that Lanewise takes into operations: an operator with its epilogue."""

import torch
from torch.fx import Graph, Node

from lanewise._arrays import is_dense
from lanewise.torch import _gradients, _normalizations  # noqa: F401  They add their rules.
from lanewise.torch._constants import is_constant
from lanewise.torch._nodes import arguments, calls, only_user, results, traced, until_mutation
from lanewise.torch._operators import ELEMENTWISE
from lanewise.torch._pointwise import Form, forms_of
from lanewise.torch._rules import RULES, Operation, refusal
from lanewise.torch._views import RESHAPES, is_view

# An epilogue holds 32. A rule puts up to two in front, and a node adds up to three.
_MOST_STEPS = 26


def fuse(graph: Graph) -> list[Operation]:
    operations = []
    open_ends: dict[Node, Operation] = {}  # By first result, those that can take further steps.
    for node in until_mutation(graph):
        if is_constant(node) or refusal(node) is not None:
            continue

        forms = forms_of(node)
        hosts = [host for form in forms if (host := _find_host(node, form, open_ends))]
        if hosts:
            # The latest has the other's result as its operand, so neither has to wait.
            end, form = max(hosts, key=lambda host: host[0])
            operation = open_ends.pop(end)
            operation.results[0] = node
            operation.nodes.append(node)
        else:
            if forms:
                form = max(forms, key=lambda each: traced(each.src).shape == traced(node).shape)
                operation = Operation(ELEMENTWISE, [form.src], {0: node}, [node])
            else:
                operation = Operation(RULES[node.target], arguments(node), results(node), [node])
            operations.append(operation)

        if forms:
            operation.steps += [(step, node) for step in form.steps]
        if operation.rule.fuses and 0 in operation.results and not (forms and _rounds(node, form)):
            open_ends[operation.results[0]] = operation
    return operations


def _rounds(node: Node, form: Form) -> bool:
    """Whether it is a cast to a narrow type. An epilogue would not round in its middle."""
    return not form.steps and traced(node).dtype not in (torch.float32, traced(form.src).dtype)


def _find_host(
    node: Node, form: Form, open_ends: dict[Node, Operation]
) -> tuple[Node, Form] | None:
    """The end of an operation that the node can be appended to in this form."""
    if traced(form.src).shape != traced(node).shape:
        return None
    if any(step.operand is form.src for step in form.steps):
        return None

    end = form.src
    while calls(end, *RESHAPES) and is_view(end) and only_user(end):
        end = arguments(end)[0]
    operation = open_ends.get(end)
    if operation is None or not only_user(end) or len(operation.steps) > _MOST_STEPS:
        return None
    if operation.rule.reshapes:
        if not is_dense(*traced(node)[1:]):
            return None
    elif end is not form.src:
        return None

    # The operation moves to this node, so nothing in front may need its other results.
    others = [result for result in operation.results.values() if result is not end]
    return None if any(user <= node for x in others for user in x.users) else (end, form)
