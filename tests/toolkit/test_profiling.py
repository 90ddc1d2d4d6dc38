from nnapi_shim.toolkit import samples
from tests.support.profiling import profile_model
from tests.support.tflite import TensorSpec, at_any_speed, constant, write_model


def steps_of(content):
    return list(profile_model(content, threads=2, seconds=0).steps.values())


def test_fused_layers_are_one_step_with_the_work_of_all():
    net = samples.Network()
    x = net.convolve(net.graph.input(TensorSpec((1, 10, 10, 8))), 24, 1, 1, "RELU")
    [step] = steps_of(write_model(net.graph.returning(net.convolve(x, None, 3, 2, "NONE"))))
    assert [(node.index, node.op) for node in step.nodes] == [
        (0, "CONV_2D"),
        (1, "DEPTHWISE_CONV_2D"),
    ]
    assert (step.float_macs, step.integer_macs) == (100 * 24 * 8 + 25 * 24 * 9, 0)
    assert step.bytes == 4 * (800 + 24 * (8 + 1) + 24 * (9 + 1) + 25 * 24)


def test_the_work_of_whole_networks_is_as_published_or_counted():
    assert sum(step.float_macs for step in steps_of(samples.mobilenet_v2())) == 300_774_272
    lstm = 5 * (4 * 16 * (80 + 16) + 4 * 16 * (16 + 16) + 32 * 16)
    assert sum(step.float_macs for step in steps_of(samples.lstm(steps=5, units=16))) == lstm


def test_a_slice_reads_only_what_it_keeps():
    net = samples.Network()
    x = net.graph.input(TensorSpec((100, 8)))
    y = net.add("SLICE", [x, constant([1, 2]), constant([3, 4])], (3, 4))
    [step] = steps_of(write_model(net.graph.returning(y)))
    assert step.bytes == 2 * 4 * 12


@at_any_speed()
def test_a_partition_that_python_steers_is_one_step_without_a_limit():
    net = samples.Network()
    x, seeds = net.graph.input(TensorSpec((6, 1))), constant([[1.0, 2.0]] * 3)
    found = net.graph.add("LSH_PROJECTION", [seeds, x], TensorSpec((3,), "int32"), type="SPARSE")
    [time] = profile_model(write_model(net.graph.returning(found)), 1, seconds=0).step_times()
    assert ([node.op for node in time.step.nodes], time.limit) == (["LSH_PROJECTION"], None)
    assert time.seconds > 0
