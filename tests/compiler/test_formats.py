"""The encoders, the rules that choose among them, and importance. test_logits.py checks the kernels.

`ingotc dequantize` gives the weights that a pack holds.
"""

import json

import gguf
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from checkpoints import EMBEDDING, HEAD, custom_checkpoint
from reference import q4f16_1_round_trip

pytestmark = pytest.mark.heavy

LAYER = "model.layers.1."
QUERIES, VALUES = LAYER + "self_attn.q_proj.weight", LAYER + "self_attn.v_proj.weight"
GATE, UP, DOWN = (f"{LAYER}mlp.{name}_proj.weight" for name in ("gate", "up", "down"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Heavy-tailed weights, as real ones are, with a few rows that are hard to scale."""
    folder = tmp_path_factory.mktemp("model")
    generator = np.random.default_rng(0)
    with custom_checkpoint(folder, layers=3, hidden=256, intermediate=320, heads=2, head_dim=24) as tensors:
        for tensor in tensors.values():
            if tensor.ndim == 2:
                tensor[:] = 0.02 * generator.standard_t(5, tensor.shape)
        tensors[EMBEDDING][:4] = [[0], [0.25], [1e-30], [-3]]
        tensors[EMBEDDING][4, 0] = 60000
    return folder


@pytest.fixture(scope="module")
def original(model):
    return load_file(model / "model.safetensors")


@pytest.fixture
def held(ingotc, model, tmp_path):
    def read(quantization, **keys):
        flags = [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]
        ingotc(
            "dequantize", model, "-o", tmp_path / "held.safetensors", "--quantization", quantization, *flags
        )
        return load_file(tmp_path / "held.safetensors")

    return read


def squared_error(a, b, weights=1):
    return float((weights * (a.astype(np.float64) - b) ** 2).sum())


def gguf_round_trip(matrix, type_name):
    kind = gguf.GGMLQuantizationType[type_name]
    return gguf.quants.dequantize(gguf.quants.quantize(matrix, kind), kind)


def round_to_nearest(matrix, bits, group):
    groups = matrix.reshape(-1, group)
    scales = (np.abs(groups).max(axis=1, keepdims=True) / (2 ** (bits - 1) - 1)).astype(np.float16)
    return (np.round(groups / scales) * scales).reshape(matrix.shape)


def most_levels(groups):
    return max(len(np.unique(group)) for group in groups)


def test_the_formats_with_a_definition(held, original):
    f16, mlc, q8, by_channel = map(held, ["q0f16", "q4f16_1", "q8", "q8_channel"])
    for name in QUERIES, VALUES, GATE, UP, DOWN, HEAD:
        matrix = original[name]
        np.testing.assert_array_equal(f16[name], matrix.astype(np.float16))
        np.testing.assert_array_equal(mlc[name].astype(np.float16), q4f16_1_round_trip(torch.tensor(matrix)))
        np.testing.assert_array_equal(q8[name], round_to_nearest(matrix, 8, 32))
        np.testing.assert_array_equal(by_channel[name], round_to_nearest(matrix, 8, matrix.shape[1]))


@pytest.mark.parametrize(
    ("name", "bits", "group", "rival"),
    [
        ("nl3", 3, 32, None),
        ("nl4", 4, 32, "Q4_0"),
        ("nl5", 5, 32, "Q5_0"),
        ("q3", 3, 32, None),
        ("q4", 4, 32, "Q4_0"),
        ("iq4", 4, 32, "Q4_0"),
        ("q4_offset", 4, 32, "Q4_1"),
        ("q5", 5, 32, "Q5_0"),
        ("q5_offset", 5, 32, "Q5_1"),
        ("q3_k", 3, 16, None),
        ("iq4_xs", 4, 32, "Q4_0"),
        ("q4_k", 4, 32, "Q4_1"),
        ("q5_k", 5, 32, "Q5_1"),
        ("q6_k", 6, 16, None),
        ("q6", 6, 32, None),
        ("q6_fine", 6, 16, None),
    ],
)
def test_searching_beats_rounding(held, original, name, bits, group, rival):
    tensors = held(name)
    for tensor in QUERIES, UP, DOWN:
        matrix = original[tensor]
        rounded = gguf_round_trip(matrix, rival) if rival else round_to_nearest(matrix, bits, group)
        assert squared_error(tensors[tensor], matrix) < 0.97 * squared_error(rounded, matrix)
        assert most_levels(tensors[tensor].reshape(-1, group)) <= 2**bits
    np.testing.assert_allclose(tensors[EMBEDDING][:4], original[EMBEDDING][:4], rtol=1e-3, atol=1e-7)
    assert tensors[EMBEDDING][4, 0] == pytest.approx(60000, rel=1e-3)


@pytest.mark.parametrize("bits", [3, 4, 5])
def test_companded_levels_lose_less_than_even_ones(held, original, bits):
    companded, even = held(f"nl{bits}"), held(f"q{bits}")
    assert squared_error(companded[UP], original[UP]) < 0.9 * squared_error(even[UP], original[UP])

    # Some scale makes each group's weights the documented levels.
    x = np.arange(2**bits) / 2 ** (bits - 1) - 1
    levels = x + x * np.abs(x)
    for group in companded[UP][:4].reshape(-1, 32):
        scales = group[np.abs(group).argmax()] / levels[levels != 0]
        assert np.abs(group[:, None, None] / scales[:, None] - levels).min(-1).max(0).min() < 1e-5


def test_one_huge_weight_spares_the_rest_of_its_row(ingotc, tmp_path):
    """A row's scales are multiples of one base, and real models have weights 300 times their neighbours."""
    with custom_checkpoint(tmp_path / "model", layers=1, hidden=512) as tensors:
        matrix = tensors[HEAD]
        matrix[1::2] = matrix[:-1:2]
        matrix[1::2, 0] = 300 * np.abs(matrix).max()
    ingotc("dequantize", tmp_path / "model", "-o", tmp_path / "held.safetensors", "--quantization=nl4")
    errors = np.square(load_file(tmp_path / "held.safetensors")[HEAD] - matrix)[:, 32:]
    assert errors[1::2].mean() < 2 * errors[::2].mean()


def optimal_error(values, clusters):
    """Exact k-means in one dimension."""
    values = np.sort(values.astype(np.float64))
    sums, counts = np.cumsum([0, *values]), np.arange(len(values) + 1)
    with np.errstate(all="ignore"):
        gains = (sums[:, None] - sums) ** 2 / (counts[:, None] - counts)
    gains[counts[:, None] <= counts] = -np.inf
    best = gains[:, 0]
    for _ in range(clusters - 1):
        best = (gains + best).max(axis=1)
    return (values**2).sum() - best[-1]


@pytest.mark.parametrize("bits", [4, 6, 8])
def test_palettes_are_near_the_optimum(held, original, bits):
    """A palette serves eight rows: in a gate, which is interleaved with its up, they are consecutive."""
    tensors = held(f"pal{bits}")
    assert most_levels(tensors[GATE].reshape(-1, 8 * 256)) <= 2**bits
    fitted, matrix = tensors[GATE][8:16], original[GATE][8:16]
    assert squared_error(fitted, matrix) < 1.1 * optimal_error(matrix.ravel(), 2**bits)
    assert np.isfinite(tensors[EMBEDDING]).all() and tensors[EMBEDDING][4, 0] == 60000


@pytest.mark.parametrize("name", ["q4", "q4_offset", "pal4"])
def test_importance_moves_the_error_to_where_it_costs_less(held, original, tmp_path, name):
    generator = np.random.default_rng(1)
    matrices = {key: tensor for key, tensor in original.items() if tensor.ndim == 2 and key != EMBEDDING}
    energies = {key: generator.lognormal(0, 3, m.shape[1]).astype(np.float32) for key, m in matrices.items()}
    save_file(energies, tmp_path / "importance.safetensors")
    plain, weighted = held(name), held(name, importance=str(tmp_path / "importance.safetensors"))
    for key in QUERIES, VALUES, GATE, UP, DOWN, HEAD:
        cost = [squared_error(tensors[key], original[key], energies[key]) for tensors in (plain, weighted)]
        assert cost[1] < 0.8 * cost[0], key
    np.testing.assert_array_equal(plain[EMBEDDING], weighted[EMBEDDING])


def test_rules_choose_by_name_and_layer(held, ingot, compile_pack, model):
    rules = [
        {"layers": "1-2", "format": "q6"},
        {"tensors": ["*.v_proj", "lm_head.weight"], "format": "Q8"},
        {"tensors": "*.v_proj", "layers": [2], "format": "pal4"},
    ]
    mixed, pure = (
        held("q4", quantization_rules=rules),
        {name: held(name) for name in ("q4", "q6", "q8", "pal4")},
    )
    for key, tensor in mixed.items():
        expected = "q6" if ".1." in key or ".2." in key else "q4"
        if "v_proj" in key or key == HEAD:
            expected = "pal4" if ".2." in key else "q8"
        np.testing.assert_array_equal(tensor, pure[expected][key], key)
    pack = compile_pack(model, "--target", "portable", quantization_rules=json.dumps(rules))
    assert ingot.json("inspect", pack, "--json")["quantization"] == "q6+q4+q8+pal4"


@pytest.mark.parametrize(
    ("narrower", "wider"), [("q4", "q6"), ("nl4", "nl5"), ("iq4", "nl5"), ("q4_k", "q6"), ("pal4", "q4")]
)
def test_a_gate_and_its_up_share_the_wider_format(held, narrower, wider):
    tensors, wide = held(narrower, quantization_rules=[{"tensors": UP, "format": wider}]), held(wider)
    np.testing.assert_array_equal(tensors[GATE], wide[GATE])
    np.testing.assert_array_equal(tensors[UP], wide[UP])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{tensors: '*.dwon_proj', format: q8}", "matches no matrix"),
        ("{tensors: '*norm', format: q8}", "matches no matrix"),
        ("{tensors: lm_head, layers: 0, format: q8}", "matches no matrix"),
        ("{layers: [0, 3], format: q8}", "layers are 0-2"),
        ("{layers: 2-1, format: q8}", "neither a layer nor a range"),
        ("{layers: -1, format: q8}", "neither a layer nor a range"),
        ("{layers: [], format: q8}", "is empty"),
        ("{layers: 1, format: q7}", "'q7' is not supported"),
        ("{layers: 1}", "has no format"),
        ("{layer: 1, format: q8}", "did you mean layers"),
        ("{format: q8}", "needs tensors or layers"),
    ],
)
def test_bad_rules(ingotc, model, tmp_path, rule, message):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(f"weights: {model}\nquantization_rules:\n  - {rule}\n")
    error = ingotc.fails("compile", recipe, "-o", tmp_path / "model.ingot")
    assert message in error and "recipe.yaml:3" in error


@pytest.mark.parametrize(
    ("columns", "message"), [(np.ones(255), "another model"), (np.full(256, np.nan), "no mean square")]
)
def test_bad_importance(ingotc, model, tmp_path, columns, message):
    path = tmp_path / "importance.safetensors"
    save_file({QUERIES.replace(".1.", ".0."): columns.astype(np.float32)}, path)
    assert message in ingotc.fails(
        "compile", model, "-o", tmp_path / "model.ingot", "--set", f"importance={path}"
    )
