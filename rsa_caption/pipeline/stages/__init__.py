"""The stages. Each is a function from drafts and the workspace to drafts."""
