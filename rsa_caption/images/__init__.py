"""Pictures: reading them, finding their files, naming regions and spotting copies."""
