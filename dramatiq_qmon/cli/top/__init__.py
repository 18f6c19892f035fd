"""`qmon top`: a dashboard in the terminal. Only `command` loads without Textual."""
