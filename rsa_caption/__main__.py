"""`python -m rsa_caption` is the `rsa-caption` command."""

from rsa_caption.cli import main

main()
