"""Train a speaker: `python scripts/train.py configs/char.toml`, the same as `rsa-caption train`."""

import sys

from rsa_caption.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
