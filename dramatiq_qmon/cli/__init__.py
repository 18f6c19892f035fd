"""The `qmon` command: thin views of `operations`."""
