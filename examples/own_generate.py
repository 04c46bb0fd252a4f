"""The listener inside your own call of transformers' `generate`.

It needs the extra `vlm`, and the first run downloads the model (0.5 GB).
"""

from pathlib import Path

from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import rsa_caption

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "Describe the main subject of this photo, with its color, in one short sentence."

folder = Path(rsa_caption.__file__).parent / "demo_photos"
photos = [folder / "shirt-2.jpg", folder / "shirt-1.jpg"]  # a striped shirt, then its distractor

model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32")
processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False, padding_side="left")
chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]
prompt = processor.apply_chat_template(chat, add_generation_prompt=True) + " The photo shows"

# The batch has a row for each photo of the group.
inputs = processor(
    text=[prompt] * len(photos),
    images=[[Image.open(photo)] for photo in photos],
    padding=True,
    return_tensors="pt",
)
for alpha in (0, 5):  # at 0 the listener has no say
    # The cutoff keeps the listener from rewarding words that the model finds unlikely.
    listener = rsa_caption.PragmaticLogitsProcessor(len(photos), alpha=alpha, cutoff=0.1)
    rows = model.generate(**inputs, logits_processor=[listener], do_sample=False, max_new_tokens=30)
    caption = rows[0, inputs["input_ids"].size(1) :]  # every row says the target's caption
    print(f"alpha {alpha}  {processor.decode(caption, skip_special_tokens=True).strip()}")
