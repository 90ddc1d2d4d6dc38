"""Resource variables: who holds one, and how long its value lasts."""

import gc
from unittest import mock

import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel

import nnapi_shim
from benchmarks.stateful.models import wake_word
from nnapi_shim.tflite.mapping.builtins.table import TABLE, Entry
from nnapi_shim.tflite.model.refusals import Unsupported
from nnapi_shim.tflite.report import collect_reports
from nnapi_shim.toolkit.interpreters import Kernels, open_delegated, open_plain, run
from tests.support.caching import open_cached, python_calls
from tests.support.subgraphs import (
    ROW,
    accumulate,
    assign,
    below,
    branch,
    counter,
    function,
    handle,
    initializer,
    loop,
    next_turn,
    read,
    resource,
    row,
    started,
    unary,
)
from tests.support.tflite import (
    HOSTS,
    GraphWriter,
    assert_close,
    check_model,
    constant,
    keep_on_host,
    tensor,
    weights,
    write_model,
)

ONES = np.ones(ROW, np.float32)
ALL = [
    "CALL_ONCE",
    "VAR_HANDLE",
    "READ_VARIABLE",
    "ASSIGN_VARIABLE",
    "VAR_HANDLE",
    "ASSIGN_VARIABLE",
]


def check(*graphs, **arguments):
    return check_model(*graphs, runs=5, minds_speed=True, **arguments)


def leaving(name):
    """Has the delegate decline an op that XNNPACK takes."""

    def decline(builder, node):
        raise Unsupported("it is left for XNNPACK")

    return mock.patch.dict(TABLE, {name: Entry(decline)})


def counting(init=1):
    graph = started([tensor(ROW)], init)
    return graph.returning(accumulate(graph, handle(graph), graph.inputs[0]))


def from_ten():
    return initializer(v=constant(ONES * 10))


@pytest.mark.parametrize("host", HOSTS)
def test_a_wake_word_model_is_one_partition(host):
    case, rng = wake_word(), np.random.default_rng(0)
    content = write_model(*case.graphs)
    ours, reports = open_delegated(content, host=HOSTS[host], rest=Kernels.DEFAULT)
    assert [(len(r.partitions), r.declined) for r in reports] == [(1, []), (0, [])]
    # The same kernels, with the host's variables between them.
    theirs, [report, _] = open_delegated(content, max_number_delegated_partitions=99)
    assert len(report.partitions) > 1
    feeds = [case.draw(rng) for _ in range(30)]
    actual, desired = (np.stack([run(side, x)[0] for x in feeds]) for side in (ours, theirs))
    assert len(np.unique(desired)) > 5
    assert_close(actual, desired)


def test_a_read_keeps_the_value_that_it_saw():
    graph = started([tensor(ROW)])
    v, w = handle(graph), handle(graph, "w")
    old, other = read(graph, v), read(graph, w)
    assign(graph, v, other)
    assign(graph, w, graph.add("ADD", [old, *graph.inputs], row()))
    graph.returning(old, read(graph, v), read(graph, w))
    check(graph, initializer(v=weights(ROW), w=weights(ROW, seed=1)))


def test_a_scalar_and_a_value_that_is_read_at_another_scale():
    graph = started([tensor(ROW, "int8", scale=0.5)])
    count, v = handle(graph, "count"), handle(graph)
    assign(graph, count, next_turn(graph, read(graph, count, counter())))
    before = graph.add("DEQUANTIZE", [read(graph, v, row(dtype="int8", scale=0.25))], row())
    assign(graph, v, graph.inputs[0])
    after = graph.add("DEQUANTIZE", [read(graph, v, row(dtype="int8", scale=2.0))], row())
    graph.returning(read(graph, count, counter()), before, after)
    check(graph, initializer(count=constant(7), v=weights(ROW, "int8", scale=1.0)))


@pytest.mark.parametrize("host", HOSTS)
def test_xnnpack_does_not_move_a_read_before_an_assignment(host):
    """Only the assignment waits for the nodes that XNNPACK takes."""
    graph = started([tensor(ROW)])
    assign(graph, handle(graph), graph.add("NEG", [graph.add("ABS", graph.inputs, row())], row()))
    assign(graph, handle(graph, "the_hosts"), graph.inputs[0])
    content = write_model(graph.returning(read(graph, handle(graph))), from_ten())
    with leaving("ABS"):
        ours, _ = open_delegated(content, host=HOSTS[host], rest=Kernels.DEFAULT)
    assert_close(run(ours, [ONES])[0], -ONES)


def test_the_host_runs_an_initializer_that_computes():
    start = GraphWriter()
    assign(start, handle(start), start.add("FILL", [constant(ROW), constant(3.0)], row()))
    reports = check(counting(), start, declined=["CALL_ONCE"])
    assert [len(report.partitions) for report in reports] == [1, 1]


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_variable_in_a_loop(is_passed):
    def state():
        return [counter(), row(), *[resource()] * is_passed]

    def turn(g, i, x, *given):
        accumulate(g, given[0] if given else handle(g), x)
        return next_turn(g, i), x, *given

    graph = started([tensor(ROW)], 3)
    results = loop(graph, [constant(0), *graph.inputs, *[handle(graph)] * is_passed], state())
    graph.returning(read(graph, results[2] if is_passed else handle(graph)))
    check(graph, below(3, state()), function(state(), turn), initializer())


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_variable_that_one_branch_assigns(is_taken):
    graph = started([tensor((), "bool"), tensor(ROW)], 3)
    graph.returning(
        branch(graph, graph.inputs[0], graph.inputs[1:], row()), read(graph, handle(graph))
    )
    adding = function([row()], lambda g, x: [accumulate(g, handle(g), x)])
    other = (
        unary("NEG") if is_taken else function([row()], lambda g, x: [keep_on_host(g, x, row())])
    )
    check(graph, adding, other, initializer(), declined=[] if is_taken else ["IF", "ADD"])


def test_a_handle_that_the_host_passes_on_leaves_it_the_variable():
    graph = started([tensor((), "bool"), tensor(ROW)], 2)
    graph.returning(branch(graph, graph.inputs[0], [handle(graph), graph.inputs[1]], row(), 1, 1))
    adding = function(
        [resource(), row()], lambda g, v, x: [accumulate(g, v, keep_on_host(g, x, row()))]
    )
    declined = ["CALL_ONCE", "VAR_HANDLE", "IF", "ADD", *ALL[2:]]
    check(graph, adding, initializer(), declined=declined)


def test_a_variable_that_grows_stays_with_the_host():
    graph = started([tensor((2,))])
    v = handle(graph)
    longer = graph.add("CONCATENATION", [read(graph, v, row(())), *graph.inputs], row(()))
    assign(graph, v, longer)
    declined = [*ALL[:3], "CONCATENATION", *ALL[3:]]
    reports = check(graph.returning(longer), initializer(v=weights((1,))), declined=declined)
    assert reports[0].declined[1].reason == "its variable may change its shape"


def test_a_variable_that_is_read_with_an_open_size_stays_with_the_host():
    graph = started([tensor(ROW)])
    v = handle(graph)
    old = read(graph, v, row(signature=(-1, 4)))
    assign(graph, v, graph.inputs[0])
    check(graph.returning(old), initializer(), declined=ALL, shapes=[[(3, 4)]] * 2)


def test_a_limit_on_partitions_leaves_variables_to_the_host():
    check(counting(), initializer(), declined=ALL, max_number_delegated_partitions=3)


def test_reading_what_nothing_has_assigned_still_fails():
    graph = GraphWriter([tensor(ROW)])
    graph.returning(accumulate(graph, handle(graph), graph.inputs[0]))
    with pytest.raises(RuntimeError, match="READ_VARIABLE"):
        run(open_delegated(write_model(graph))[0], [ONES])


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("calls_once", [True, False])
def test_signatures_share_a_variable_and_interpreters_do_not(host, calls_once):
    setting = started([tensor(ROW)], 2) if calls_once else GraphWriter([tensor(ROW)])
    assign(setting, handle(setting), setting.inputs[0])
    setting.returning(read(setting, handle(setting)))
    content = write_model(counting(2), setting, from_ten(), signatures={"add": 0, "set": 1})
    delegate = nnapi_shim.load_delegate()

    def values(calls):
        interpreter = HOSTS[host].Interpreter(
            model_content=content, experimental_delegates=[delegate]
        )
        assert "DELEGATE" in [op["op_name"] for op in interpreter._get_ops_details()]
        for name in calls.split():
            yield interpreter.get_signature_runner(name)(input0=ONES)["output0"][0, 0]

    pairs = zip(values("add add set add"), values("set add add add"), strict=True)
    second = [1, 2, 3, 4] if calls_once else [1, 11, 12, 13]
    assert list(map(list, zip(*pairs, strict=True))) == [[11, 12, 1, 2], second]
    gc.collect()
    assert list(values("add")) == [11]


@pytest.mark.parametrize("host", HOSTS)
def test_a_value_survives_resizing_and_being_delegated_again(host):
    """tflite-runtime undoes every delegate at a resize, if XNNPACK has a node."""
    graph = started([tensor(ROW)])
    total = graph.add("SUM", [*graph.inputs, constant([0])], row(), keep_dims=True)
    graph.returning(graph.add("ABS", [accumulate(graph, handle(graph), total)], row()))
    content = write_model(graph, from_ten())
    with leaving("ABS"), collect_reports() as reports:
        ours = HOSTS[host].Interpreter(
            model_content=content, experimental_delegates=[nnapi_shim.load_delegate()]
        )
        ours.allocate_tensors()
        totals = [run(ours, [np.ones((n, 4), np.float32)])[0][0, 0] for n in (1, 3, 2, 2)]
    assert totals == [11, 14, 16, 18]
    assert len(reports) == (2 if host == "litert" else 4)
    assert {node.op for report in reports for node in report.declined} == {"ABS"}


@pytest.mark.parametrize("host", HOSTS)
def test_a_warm_start_has_variables_of_its_own_and_can_be_resized(tmp_path, host):
    graph = started([tensor(ROW)])
    total = graph.add("SUM", [*graph.inputs, constant([0])], row(), keep_dims=True)
    content = write_model(graph.returning(accumulate(graph, handle(graph), total)), from_ten())
    cold = open_cached(content, tmp_path, HOSTS[host])
    assert [run(cold, [ONES])[0][0, 0] for _ in range(2)] == [11, 12]
    with python_calls() as calls:
        warm = open_cached(content, tmp_path, HOSTS[host])
        assert run(warm, [ONES])[0][0, 0] == 11
    assert not calls
    assert run(warm, [np.ones((3, 4), np.float32)])[0][0, 0] == 14
    assert run(cold, [ONES])[0][0, 0] == 13


def test_a_larger_value_is_read_as_the_host_reads_it():
    check(counting(), initializer(), shapes=[[(3, 4)], [(3, 4)], [ROW]])


def test_its_storage_is_not_among_the_tensors_that_users_see():
    content = write_model(counting(), initializer())
    ours, theirs = open_delegated(content)[0], open_plain(content, Kernels.REFERENCE)
    assert len(ours.get_tensor_details()) == len(theirs.get_tensor_details())


def test_under_compiled_model(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(write_model(counting(), from_ten(), signatures={"add": 0}))
    model = CompiledModel.from_file(str(path), environment=nnapi_shim.litert_environment())
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(ONES)
    for total in (11, 12):
        model.run_by_index(0, inputs, outputs)
        assert outputs[0].read(4, np.float32).tolist() == [total] * 4
    assert model.is_fully_accelerated()
