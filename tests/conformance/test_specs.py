import numpy as np
import pytest

from nnapi_shim.client import FeatureLevelCode, Library, OperandCode, OperationCode
from nnapi_shim.conformance.cases import CaseFileError, Lifetime
from nnapi_shim.conformance.modes import trials
from nnapi_shim.conformance.runner import Verdict, run_trial
from nnapi_shim.conformance.specs import read_spec
from tests.support.case_files import write_sample
from tests.support.commands import assert_refused, run_command

RELU = """
x = Input("x", "TENSOR_FLOAT32", "{2}")
y = Output("y", ("TENSOR_FLOAT32", [2]))
model = Model().Operation("RELU", x).To(y)
example = Example(({x: [-1, 2]}, {y: [0, 2]}))
"""
CONVOLUTION = """
x = Input("x", ("TENSOR_FLOAT32", [1, 1, 2, 2]))
w = Parameter("w", ("TENSOR_FLOAT32", [2, 1, 1, 2]), [1, 2, -1, 0.5])
b = Parameter("b", "TENSOR_FLOAT32", "{2}", value=[1, -2])
act, layout = Int32Scalar("act", 0), BoolScalar("layout", False)
y = Output("y", ("TENSOR_FLOAT32", [1, 1, 2, 2]))
Model("pointwise").Operation("CONV_2D", x, w, b, 1, 1, 1, act, layout).To(y)
per_channel = DataTypeConverter().Identify({
    x: ("TENSOR_QUANT8_ASYMM", 0.5, 10),
    w: ("TENSOR_QUANT8_SYMM_PER_CHANNEL", 0, 0, SymmPerChannelQuantParams(0, [0.5, 0.25])),
    b: ("TENSOR_INT32", 0, 0, SymmPerChannelQuantParams(0, [0.25, 0.125], hide=True)),
    y: ("TENSOR_QUANT8_ASYMM", 0.5, 100),
})
example = Example({x: [1, 2, 3, 4], y: [6, -2, 12, -3]})
example.AddNchw(x, y, layout).AddVariations(per_channel).AddAllActivations(y, act)
"""
NORMALIZATION = """
x, y = Input("x", ("TENSOR_FLOAT32", [2, 1, 2])), Output("y", ("TENSOR_FLOAT32", [2, 1, 2]))
axis = Int32Scalar("axis", -1)
Model().Operation("L2_NORMALIZATION", x, axis).To(y)
example = Example({x: [3, 4, 0, 5], y: [0.6, 0.8, 0, 1]}).DisableLifeTimeVariation()
"""
BRANCH = """
def ports():
    return Input("x", ["TENSOR_FLOAT32", [1]]), Output("y", ["TENSOR_FLOAT32", [1]])
x, y = ports()
negate = SubgraphReference("negate", Model().Operation("NEG", x).To(y))
x, y = ports()
Configuration.use_shm_for_weights = True
Model().Operation("IF", Parameter("yes", ["TENSOR_BOOL8", [1]], [True]), negate, negate, x).To(y)
Example({x: [3], y: [-3]}).AddVariations("int32").AddVariations(AllOutputsAsInternalCoverter())
"""


@pytest.fixture
def read(tmp_path):
    def read(text, folder="."):
        path = tmp_path / folder / "s.mod.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return {case.name: case for case in read_spec(path)}

    return read


def values(case):
    return {o.name: o.array.tolist() for o in case.main.operands if o.data}


def test_groups_multiply_and_a_repeated_name_is_numbered(read):
    more = 'example.AddVariations("relaxed", "float16")\nExample({x: [1, 1], y: [1, 1]})'
    cases = read(RELU + more)
    assert list(cases) == [
        "s",
        "s_all_inputs_as_internal",
        "s_relaxed",
        "s_relaxed_all_inputs_as_internal",
        "s_float16",
        "s_float16_all_inputs_as_internal",
        "s_2",
        "s_all_inputs_as_internal_2",
    ]
    assert [cases[name].relaxed for name in ("s", "s_relaxed")] == [False, True]
    assert cases["s_float16"].inputs[0].data == np.float16([-1, 2]).tobytes()


def test_layout_type_and_activation_combine(read):
    case = read(CONVOLUTION)["s_pointwise_nchw_channelQuant8_relu6"]
    found = values(case)
    assert found["x"] == [[[[12, 16]], [[14, 18]]]]
    assert found["w"] == [[[[2, 4]]], [[[-4, 2]]]]
    assert found["y"] == [[[[112, 112]], [[100, 100]]]]
    assert (found["b"], found["act"], found["layout"]) == ([4, -16], 3, True)
    assert [o.type.channel_scales for o in case.main.operands[1:3]] == [(0.5, 0.25), None]


def test_constants_become_inputs_and_inputs_temporaries(read):
    case = read(CONVOLUTION)["s_pointwise_nhwc_none_all_tensors_as_inputs_all_inputs_as_internal"]
    assert [operand.name for operand in case.inputs] == ["x_new", "w_new", "b_new"]
    assert [o.code.name for o in case.main.operations] == ["ADD", "ADD", "ADD", "CONV_2D"]


def test_an_axis_moves_and_others_drop(read):
    cases = read(NORMALIZATION + "example.AddAllDimsAndAxis(x, y, axis)")
    assert len(cases) == 12
    moved = values(cases["s_dim3_axis0_neg"])
    assert (moved["x"], moved["axis"]) == ([[[3], [0]], [[4], [5]]], -3)
    assert values(cases["s_dim1_axis0"])["x"] == [3, 4]


def test_a_model_called_twice_is_converted_once(read):
    case = read(BRANCH)["s_int32_all_tensors_as_inputs"]
    (negate,) = case.referenced
    assert {operand.type.code for operand in negate.operands} == {OperandCode.TENSOR_INT32}
    assert case.subject == OperationCode.IF
    assert read(BRANCH)["s"].main.operands[0].lifetime is Lifetime.CONSTANT_MEMORY


def test_a_level_comes_from_the_folder_the_model_or_the_name(read):
    assert read(RELU, "V1_2")["s"].feature_level == FeatureLevelCode.LEVEL_3
    relaxed = read(RELU + 'example.AddVariations("relaxed")', "V1_3_cts_only")["s_relaxed"]
    assert relaxed.feature_level == FeatureLevelCode.LEVEL_4
    cases = read(RELU + 'model.IntroducedIn("V1_1")\nExample.SetVersion("AIDL_V2", "s")', "V1_2")
    levels = [case.feature_level for case in cases.values()]
    assert levels == [FeatureLevelCode.LEVEL_6, FeatureLevelCode.LEVEL_2]


@pytest.mark.parametrize(
    "text",
    [
        CONVOLUTION,
        BRANCH,
        NORMALIZATION + "example.AddAllAxis(x, y, axis)",
        NORMALIZATION + "example.AddAllDims(x, y, axis)",
    ],
    ids=["convolution", "branch", "axes", "ranks"],
)
def test_every_variation_is_a_true_case(read, text):
    library = Library()
    outcomes = [run_trial(t, library, "nnapi-reference") for t in trials(read(text).values())]
    assert {outcome.verdict for outcome in outcomes} == {Verdict.PASSED}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = (", "SyntaxError"),
        ("\nraise SystemExit(3)", "line 2: SystemExit: 3"),
        ("", "it has no Example"),
        (RELU.replace("RELU", "GELU"), "line 4: ValueError: GELU is not an operation of NNAPI"),
        (RELU + "Example({x: [1, 2]})", "no value for y"),
        (RELU + "Example({x: [1, 2], y: [1]})", "y has 4 of 8 bytes"),
        (RELU + 'example.AddRelu(Int32Scalar("stray", 0))', "names stray, which its model lacks"),
    ],
)
def test_an_unreadable_spec_names_its_file_and_the_cause(read, text, cause):
    with pytest.raises(CaseFileError, match=rf"s\.mod\.py is not a readable spec: .*{cause}"):
        read(text)


def test_the_command_goes_on_past_an_unreadable_spec(tmp_path, capfd):
    bad = tmp_path / "bad.mod.py"
    bad.write_text("Nonsense()")
    (tmp_path / "good.mod.py").write_text(RELU)
    write_sample(tmp_path)
    status, out, err = run_command(capfd, "conformance", "--cases", tmp_path, "--jobs", 1)
    assert (status, err.count("\n")) == (0, 1)
    assert f"{bad} is not a readable spec: line 1: NameError" in err
    assert "5 passed, 0 failed" in out
    assert_refused(run_command(capfd, "conformance", "--cases", bad), bad)
