"""Reasons that the pipeline gives a caption, and that outputs read without importing torch."""

COPY = "copy"
SAME_CAPTION = "same caption"
FITS_A_RIVAL = "fits a rival"
UNFAMILIAR = "unfamiliar"
REASONS = (COPY, SAME_CAPTION, FITS_A_RIVAL, UNFAMILIAR)  # why a caption is not distinct

DOES_NOT_FIT = "does not fit"
