"""What the middleware, the commands and the exporter do with a repository, each written once."""
