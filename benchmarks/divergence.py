"""Holds an LLM and its quantised forms to the float model under stock LiteRT, over a text.

python -m benchmarks.divergence TOKENIZER TEXT FLOAT [QUANTISED...]

The first tokens of the text are a prompt. From it, the float model must generate the same tokens
on both sides. The next are decoded one by one, for the mean KL divergence of each model's
predictions from the float model's. For a quantised model ours may be 1.15 times stock's.
The status is 1 if either fails.
"""

import argparse
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, Options
from tokenizers import Tokenizer

import nnapi_shim
from examples.chat import LanguageModel
from nnapi_shim.numerics.reductions import log_softmax
from nnapi_shim.tflite.model.graph import Array
from nnapi_shim.tflite.report import collect_reports

MAX_RATIO = 1.15


def open_sides(path: Path, threads: int) -> tuple[LanguageModel, LanguageModel]:
    """Ours, and stock."""
    options = Options(cpu_options=CpuOptions(num_threads=threads))
    with collect_reports() as reports:
        ours = CompiledModel.from_file(
            str(path), environment=nnapi_shim.litert_environment(), options=options
        )
    if not reports or any(report.declined for report in reports):
        raise SystemExit(f"{path} is not delegated whole: see `nnapi-shim inspect`")
    return LanguageModel(ours), LanguageModel(CompiledModel.from_file(str(path), options=options))


def predictions(model: LanguageModel, tokens: Sequence[int], prompt: int) -> Array:
    """The logarithms of each next token's probabilities, [tokens after the prompt, vocabulary]."""
    model.prefill(tokens[:prompt])
    logits = [model.decode(tokens[at], at) for at in range(prompt, len(tokens))]
    return log_softmax(np.array(logits, np.float64), -1)


def divergences(truth: Array, other: Array) -> Array:
    """In nats, for each token."""
    return (np.exp(truth) * (truth - other)).sum(-1)


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("text", type=Path)
    parser.add_argument("float", type=Path)
    parser.add_argument("quantised", nargs="*", type=Path)
    parser.add_argument("--prompt", type=int, default=128, help="tokens to prefill")
    parser.add_argument("--tokens", type=int, default=384, help="to judge after those")
    parser.add_argument("--generated", type=int, default=64, help="tokens to compare")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args(words)

    prompt, count = arguments.prompt, arguments.prompt + arguments.tokens
    tokenizer = Tokenizer.from_file(arguments.tokenizer).compile()
    tokens = tokenizer.encode(arguments.text.read_text("utf-8")).ids[:count]
    ours, stock = open_sides(arguments.float, arguments.threads)
    if not 0 < prompt < len(tokens) <= stock.length:
        parser.error(f"the text must outlast the prompt, and fit a cache of {stock.length}")

    texts = [list(islice(m.generate(tokens[:prompt]), arguments.generated)) for m in (ours, stock)]
    same = sum(a == b for a, b in zip(*texts, strict=True))
    passed = same == len(texts[1])
    print(f"`{arguments.float.stem}` generates {same} of stock's {len(texts[1])} tokens.\n")

    truth = predictions(stock, tokens, prompt)
    print(f"Over {len(truth)} tokens. Each pair is ours / that of LiteRT with XNNPACK.\n")
    print(f"| Model | KL divergence, nats | Ratio | Same likeliest token |\n| --- |{' ---: |' * 3}")
    for path in arguments.quantised:
        sides = [predictions(m, tokens, prompt) for m in open_sides(path, arguments.threads)]
        distances = [divergences(truth, side).mean() for side in sides]
        passed &= bool(distances[0] <= MAX_RATIO * distances[1])
        cells = [
            f"`{path.stem}`",
            " / ".join(f"{distance:.3g}" for distance in distances),
            f"{distances[0] / distances[1]:.2f}",
            " / ".join(f"{(side.argmax(1) == truth.argmax(1)).mean():.1%}" for side in sides),
        ]
        print("|", " | ".join(cells), "|", flush=True)
    return int(not passed)


if __name__ == "__main__":
    raise SystemExit(main())
