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
        self.model, self.key, self.details = model, key, model.get_input_tensor_details(key)
        self.width = self.details["tokens"]["shape"][-1]
        self.inputs = {
            name: caches.get(name) or model.create_input_buffer_by_name(key, name)
            for name in self.details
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
        if mask := self.details.get("mask"):
            is_visible = np.arange(mask["shape"][-1]) <= positions[:, None]
            added = np.float32(np.where(is_visible, 0, -np.inf))
            self.inputs["mask"].write(is_visible if mask["dtype"] == "bool" else added)
        self.model.run_by_name(self.key, self.inputs, self.outputs)


class LanguageModel:
    """The signatures of a model, over one cache of `length` positions."""

    def __init__(self, model: CompiledModel) -> None:
        details, caches = model.get_input_tensor_details("decode"), {}
        for name in filter(lambda name: name.startswith("kv_cache"), details):
            caches[name] = model.create_input_buffer_by_name("decode", name)
            caches[name].write(np.zeros(details[name]["shape"], details[name]["dtype"]))
        # `param_tensor` is for other runtimes' kernels. The composites' bodies do not read it.
        if others := details.keys() - {"tokens", "input_pos", "mask", "param_tensor", *caches}:
            raise SystemExit(f"this program cannot fill {', '.join(sorted(others))}")
        # Every layout that transposes the cache has a mask input.
        name, axis = ("mask", -1) if "mask" in details else ("kv_cache_k_0", 1)
        self.length = details[name]["shape"][axis]
        self.vocabulary = model.get_output_tensor_details("decode")["logits"]["shape"][-1]
        keys = [key for key in model.get_signature_list() if key.startswith("prefill")]
        self._decode, *prefills = (Signature(model, key, caches) for key in ("decode", *keys))
        self._steps = sorted([self._decode, *prefills], key=lambda step: step.width)

    def prefill(self, tokens: Sequence[int]) -> None:
        """Fills the cache from its start, in as few runs as will fit."""
        done = 0
        while done < len(tokens):
            fitting = [step for step in self._steps if done + step.width <= self.length]
            step = next((s for s in fitting if done + s.width >= len(tokens)), fitting[-1])
            step.run(tokens[done : done + step.width], done)
            done += step.width

    def decode(self, token: int, position: int) -> np.ndarray:
        """The logits of the next token."""
        self._decode.run([token], position)
        return self._decode.outputs["logits"].read(self.vocabulary, np.float32)

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest token each time, until the cache is full."""
        if not 0 < len(prompt) <= self.length:
            raise SystemExit(f"the prompt has {len(prompt)} tokens, not 1 to {self.length}")
        *known, token = prompt  # Prefill gives no logits, so the last token is left to decode.
        self.prefill(known)
        for position in range(len(known), self.length):
            yield (token := int(self.decode(token, position).argmax()))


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
    model = LanguageModel(CompiledModel.from_file(arguments.model, environment=environment))
    stream = tokenizer.decode_stream()  # A character may take several tokens.
    for token in islice(model.generate(tokenizer.encode(text).ids), arguments.tokens):
        if token in ends:
            break
        print(stream.step(token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
