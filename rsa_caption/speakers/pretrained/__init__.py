"""Hugging Face image-to-text models behind the speaker seam. They need the extra `vlm`."""
