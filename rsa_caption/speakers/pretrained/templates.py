"""From pictures and a prompt to a model's inputs, by its chat template if it has one."""

from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError
from PIL.Image import Image
from transformers import PaliGemmaProcessor

from rsa_caption.errors import InputError

Message = dict[str, Any]

CAPTIONER_ROLE = "You are a helpful image captioner."  # as JoyCaption was trained with
END_OF_REASONING = r"{{- '\n</think>\n\n' if add_generation_prompt else '' }}"


class ChatTemplate:
    """A template whose messages are lists of pictures and texts."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        # A model that can reason before it answers is told not to.
        can_think = "enable_thinking" in str(processor.chat_template)
        self._variables: dict[str, Any] = {"enable_thinking": False} if can_think else {}

    def inputs(self, pictures: Sequence[Image], prompt: str) -> Any:
        """What `generate` takes, on the host."""
        return self._processor.apply_chat_template(
            self._question(pictures, prompt),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **self._variables,
        )

    def around_an_answer(self, prompt: str) -> tuple[str, str]:
        """What the template puts between the prompt and an answer, and after the answer."""
        question = self._question([None], prompt)
        answered = self._text([*question, self._answer("ANSWER")])
        asked = self._text(question, add_generation_prompt=True)
        before, _, after = answered.rpartition("ANSWER")
        lead = " " if before == f"{asked} " else ""
        return lead, after

    def fits(self) -> bool:
        """Whether the template takes this form of message. Others fail, or print the list."""
        try:
            return "'type'" not in self._text(self._question([None], "QUESTION"))
        except (TemplateError, TypeError):
            return False

    def close_reasoning(self) -> None:
        """Some templates open the model's reasoning whatever they are told. Close it at once."""
        asked = self._text(self._question([None], "QUESTION"), add_generation_prompt=True)
        if asked.rstrip().endswith("<think>"):
            self._variables["chat_template"] = self._processor.chat_template + END_OF_REASONING

    def _question(self, pictures: Sequence[Image | None], prompt: str) -> list[Message]:
        images = [{"type": "image", "image": picture} for picture in pictures]
        return [{"role": "user", "content": [*images, {"type": "text", "text": prompt}]}]

    def _answer(self, text: str) -> Message:
        return {"role": "assistant", "content": [{"type": "text", "text": text}]}

    def _text(self, messages: list[Message], add_generation_prompt: bool = False) -> str:
        text: str = self._processor.apply_chat_template(
            messages, add_generation_prompt=add_generation_prompt, **self._variables
        )
        return text


class PlainTextTemplate(ChatTemplate):
    """A template whose messages are strings. JoyCaption's puts the one picture in by itself."""

    def __init__(self, processor: Any) -> None:
        super().__init__(processor)
        bare = self._text([{"role": "user", "content": "QUESTION"}])
        self._places_the_picture = processor.image_token in bare

    def inputs(self, pictures: Sequence[Image], prompt: str) -> Any:
        text = self._text(self._question(pictures, prompt), add_generation_prompt=True)
        start = self._processor.tokenizer.bos_token
        has_start = start is not None and text.startswith(start)
        return self._processor(
            text=[text],
            images=list(pictures),
            add_special_tokens=not has_start,
            return_tensors="pt",
        )

    def _question(self, pictures: Sequence[Image | None], prompt: str) -> list[Message]:
        if not self._places_the_picture:
            images = f"{self._processor.image_token}\n" * len(pictures)
            return [{"role": "user", "content": images + prompt}]
        if len(pictures) > 1:
            raise ValueError("its chat template has a place for one picture")
        return [{"role": "system", "content": CAPTIONER_ROLE}, {"role": "user", "content": prompt}]

    def _answer(self, text: str) -> Message:
        return {"role": "assistant", "content": text}


def has_chat_template(processor: Any) -> bool:
    return bool(getattr(processor, "chat_template", None))


def chat_template(processor: Any) -> ChatTemplate:
    """The processor's template, with the form of message that it takes."""
    template = ChatTemplate(processor)
    if not template.fits():
        template = PlainTextTemplate(processor)
    template.close_reasoning()
    return template


def task_inputs(processor: Any, picture: Image, task: str | None) -> Any:
    """What `generate` takes, on the host, for a model with no chat template."""
    if isinstance(processor, PaliGemmaProcessor):
        task = f"{processor.image_token}{task}"  # or it warns, and does the same
    text = {} if task is None else {"text": [task]}
    inputs = processor(images=[picture], return_tensors="pt", **text)
    inputs.pop("labels", None)  # PaliGemma's processor adds them, for training
    return inputs


def check_prompt(prompt: str, tokenizer: Any) -> None:
    """Refuse a prompt of which the model would read a part as a command."""
    for token in tokenizer.get_added_vocab():
        if token.strip() and token in prompt:
            raise InputError(f"prompt holds {token}, which is a control token of this model")
