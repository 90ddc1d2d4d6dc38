"""Generates text from a language model that litert-torch has converted. Needs tokenizers 1.0."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from tokenizers import Tokenizer

import nnapi_shim


class Signature:
    """`prefill_N` or `decode`. One buffer is a cache's input and output, so it is not copied."""

    def __init__(self, model: CompiledModel, key: str, caches: dict) -> None:
        self.model, self.key = model, key
        self.shapes = {name: d["shape"] for name, d in model.get_input_tensor_details(key).items()}
        self.width = self.shapes["tokens"][-1]
        self.inputs = {
            name: caches.get(name) or model.create_input_buffer_by_name(key, name)
            for name in self.shapes
        }
        self.outputs = {
            name: caches.get(name) or model.create_output_buffer_by_name(key, name)
            for name in model.get_output_tensor_details(key)
        }

    def run(self, tokens: Sequence[int], start: int) -> None:
        """Padding lands after the tokens, where later ones overwrite it before it can be seen."""
        positions = np.arange(start, start + self.width, dtype=np.int32)
        self.inputs["tokens"].write(np.int32([*tokens, *[0] * (self.width - len(tokens))]))
        self.inputs["input_pos"].write(positions)
        if "mask" in self.inputs:
            is_visible = np.arange(self.shapes["mask"][-1]) <= positions[:, None]
            self.inputs["mask"].write(np.float32(np.where(is_visible, 0, -np.inf)))
        self.model.run_by_name(self.key, self.inputs, self.outputs)


def generate(model: CompiledModel, prompt: list[int]) -> Iterator[int]:
    """The likeliest token each time, until the cache is full."""
    caches = {}
    for name, detail in model.get_input_tensor_details("decode").items():
        if name.startswith("kv_cache"):
            caches[name] = model.create_input_buffer_by_name("decode", name)
            caches[name].write(np.zeros(detail["shape"], detail["dtype"]))
    decode = Signature(model, "decode", caches)
    shapes = decode.shapes
    length = shapes["mask"][-1] if "mask" in shapes else shapes["kv_cache_k_0"][1]
    if not 0 < len(prompt) <= length:
        raise SystemExit(f"the prompt has {len(prompt)} tokens; the model takes 1 to {length}")

    # Prefill gives no logits, so the prompt's last token is left to decode.
    *known, token = prompt
    keys = [key for key in model.get_signature_list() if key.startswith("prefill")]
    steps = sorted([decode, *(Signature(model, k, caches) for k in keys)], key=lambda s: s.width)
    done = 0
    while done < len(known):
        fitting = [step for step in steps if done + step.width <= length]
        step = next((s for s in fitting if done + s.width >= len(known)), fitting[-1])
        step.run(known[done : done + step.width], done)
        done += step.width

    vocabulary = model.get_output_tensor_details("decode")["logits"]["shape"][-1]
    for position in range(len(known), length):
        decode.run([token], position)
        token = int(decode.outputs["logits"].read(vocabulary, np.float32).argmax())
        yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a .tflite file with prefill and decode signatures")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("prompt", help="a question, or for other than ChatML models the whole text")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    tokenizer, text = Tokenizer.from_file(arguments.tokenizer).compile(), arguments.prompt
    if tokenizer.token_to_id("<|im_start|>") is not None:
        text = f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
    ends = {token for token, added in tokenizer.added_tokens.items() if added.special}

    environment = nnapi_shim.litert_environment(num_threads=arguments.threads)
    model = CompiledModel.from_file(arguments.model, environment=environment)
    stream = tokenizer.decode_stream()  # A character may take several tokens.
    for token in islice(generate(model, tokenizer.encode(text).ids), arguments.tokens):
        if token in ends:
            break
        print(stream.step(token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
