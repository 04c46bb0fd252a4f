"""Any model that transformers can run, as a speaker of whole captions, through `generate`."""

from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from rsa_caption.devices import is_out_of_memory
from rsa_caption.digests import weights_digest
from rsa_caption.errors import InputError
from rsa_caption.features.precision import convolution_precision
from rsa_caption.speakers.downloads import first_line
from rsa_caption.speakers.pretrained.parts import SMALLER, Parts, model_inputs
from rsa_caption.speakers.pretrained.templates import check_prompt
from rsa_caption.speakers.pretrained.tokens import control_tokens
from rsa_caption.speakers.whole import (
    TEMPERATURE,
    TOP_P,
    NoAnswer,
    Question,
    Rejected,
    Reply,
    WholeSpeaker,
)


class GeneratingSpeaker(WholeSpeaker):
    """A local model that cannot be run a token at a time."""

    def __init__(self, name: str, parts: Parts, exact: bool) -> None:
        # Whether a model with no chat template follows a prompt is for the user to know.
        takes_prompts = parts.is_chat or parts.prompt is not None
        super().__init__(name, parts.model.device, takes_prompts)
        self._parts = parts
        self._exact = exact
        self._tokenizer = parts.processor.tokenizer
        self._control = control_tokens(self._tokenizer)
        self.digest = weights_digest(parts.model, torch.bfloat16)
        self.precision = str(parts.model.dtype).removeprefix("torch.")
        self.english_only = parts.family.english_only

    def answer(self, question: Question) -> list[Reply]:
        if question.prompt is not None:
            check_prompt(question.prompt, self._tokenizer)
        try:
            return self._generate(question)
        except Exception as error:  # whatever an unknown architecture makes of this question
            if len(question.pictures) > 1:
                raise Rejected(f"the model takes one picture ({first_line(error)})") from error
            if is_out_of_memory(error):
                raise InputError(f"the device has too little memory to write: {SMALLER}") from None
            raise NoAnswer(f"the model failed: {first_line(error)}") from error

    def _generate(self, question: Question) -> list[Reply]:
        parts = self._parts
        model = parts.model
        prompt = question.prompt or parts.prompt or parts.family.task
        inputs = model_inputs(parts.processor, parts.is_chat, question.pictures, prompt)
        prompt_end = _PromptEnd()
        gpus = [model.device] if model.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), convolution_precision(self._exact):
            torch.manual_seed(question.seed or 0)
            found = model.generate(
                **inputs.to(model.device, model.dtype),
                **_sampling(question),
                num_beams=1,
                max_new_tokens=question.max_tokens,
                logits_processor=LogitsProcessorList([prompt_end]),
                return_dict_in_generate=True,
            )
        written: list[list[int]] = found.sequences[:, prompt_end.position :].tolist()
        text_tokens = [
            token for tokens in written for token in tokens if token not in self._control
        ]
        self.spend(requests=1, prompt_tokens=prompt_end.position, reply_tokens=len(text_tokens))
        return [self._reply(tokens, question.max_tokens) for tokens in written]

    def _reply(self, tokens: list[int], max_tokens: int) -> Reply:
        # A reply that has ended closes with its stop token, or with the padding after that.
        has_ended = len(tokens) < max_tokens or tokens[-1] in self._control
        text = self._tokenizer.decode(tokens, skip_special_tokens=True)
        return Reply(text, truncated=not has_ended)


class _PromptEnd(LogitsProcessor):
    """Notes where the reply begins. Models differ in what `generate` gives back before it."""

    position = 0

    def __call__(self, input_ids: Tensor, scores: Any) -> Any:
        self.position = self.position or input_ids.size(1)
        return scores


def _sampling(question: Question) -> dict[str, Any]:
    if question.seed is None:
        return {"do_sample": False}
    return {
        "do_sample": True,
        "temperature": TEMPERATURE,
        "top_p": TOP_P,
        "top_k": 0,  # some models' own settings keep only the likeliest token
        "num_return_sequences": question.count,
    }
