"""Create and maintain a workspace: a git and DVC repository of configuration, data and results."""
