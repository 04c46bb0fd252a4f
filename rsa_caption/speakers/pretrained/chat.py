"""Models that are asked for a caption through a chat template."""

import copy
from typing import Any, Self

import torch
from PIL import Image

from rsa_caption.features.packing import pack_linear_layers
from rsa_caption.prompts import ONE_SENTENCE, OPENING, OUR_PROMPTS
from rsa_caption.speakers.hub import ModelFiles
from rsa_caption.speakers.pretrained.attention import attend_by_head
from rsa_caption.speakers.pretrained.decoder_only import DecoderOnly, StackedImages
from rsa_caption.speakers.pretrained.templates import chat_template, check_prompt
from rsa_caption.speakers.pretrained.tokens import control_tokens

SEVERAL_IMAGES_PREAMBLE = "Look only at the last image, and tell it apart from the others. "


class Chat(DecoderOnly):
    """LLaVA, and any model that is called as it is."""

    prompt: str

    def __init__(self, model: Any, processor: Any, prompt: str | None) -> None:
        # The caller's processor keeps its settings, in case the model must write whole captions.
        processor = copy.copy(processor)
        processor.image_processor = copy.copy(processor.image_processor)
        super().__init__(model, processor, prompt or ONE_SENTENCE)
        check_prompt(self.prompt, processor.tokenizer)
        self._set_up_pictures(processor.image_processor)
        self._template = chat_template(processor)
        self.lead, closing = self._template.around_an_answer(self.prompt)
        self.stops = self._stop_tokens(closing)
        self._opening: list[int] = []
        if self.prompt in OUR_PROMPTS:
            opening = self.lead + OPENING
            self._opening = processor.tokenizer.encode(opening, add_special_tokens=False)
            self.lead = " "
        self.start = self._last_token()

    def asked(self, prompt: str) -> Self:
        """The same model, under another prompt."""
        return type(self)(self.model, self.processor, prompt)

    def inputs(self, *pictures: Image.Image) -> dict[str, Any]:
        prompt = SEVERAL_IMAGES_PREAMBLE + self.prompt if len(pictures) > 1 else self.prompt
        inputs = self._template.inputs(pictures, prompt)
        token_shape = inputs["input_ids"].shape
        for name, value in inputs.items():
            if value.shape == token_shape:  # masks and types go on as for the last token, of text
                inputs[name] = torch.cat([value, value[:, -1:].repeat(1, len(self._opening))], 1)
        inputs["input_ids"][0, token_shape[1] :] = torch.tensor(self._opening, dtype=torch.long)
        return self._on_device(inputs)

    def _set_up_pictures(self, image_processor: Any) -> None:
        """Keep a picture in one piece, since each tile costs as much again."""
        if getattr(image_processor, "do_image_splitting", False):
            image_processor.do_image_splitting = False

    def _stop_tokens(self, closing: str) -> list[int]:
        """The first control token of the text that closes an answer, then the model's own stops."""
        tokenizer = self.processor.tokenizer
        control = control_tokens(tokenizer)
        tokens = tokenizer.encode(closing, add_special_tokens=False)
        closers = [token for token in tokens if token in control]
        return list(dict.fromkeys(closers[:1] + self._own_stops()))


class Idefics3(Chat):
    """The first SmolVLM is of this design. It is the one that people run on a CPU."""

    def speed_up(self, dtype: torch.dtype, int8: bool) -> None:
        attend_by_head(self.model.base_model.vision_model, dtype)
        pack_linear_layers(self.model, dtype, int8)
        # The whole file stays in memory for as long as any unpacked weight lies in it.
        for weight in self.model.parameters():
            weight.data = weight.data.clone()

    def _set_up_pictures(self, image_processor: Any) -> None:
        if image_processor.do_image_splitting:
            image_processor.do_image_splitting = False
            image_processor.size = {"longest_edge": self.side}  # or it enlarges, for the tiles


class SmolVLM2(Idefics3):
    @staticmethod
    def load_processor(files: ModelFiles) -> Any:
        # Its own processor differs only for videos, and needs num2words, which is under the LGPL.
        return files.load("Idefics3Processor")


class Gemma3(StackedImages, Chat):
    pass


class InternVL(StackedImages, Chat):
    def _side(self) -> int:
        """That of one tile, so that the processor makes no others."""
        return int(self.processor.image_processor.size["height"])
