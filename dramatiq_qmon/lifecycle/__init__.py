"""The rules that turn records into rows and totals. Plain functions, shared by every repository."""
