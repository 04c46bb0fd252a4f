"""The stages that both writers share. Each is a function from drafts and the run to drafts."""
