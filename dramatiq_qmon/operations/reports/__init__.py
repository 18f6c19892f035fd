"""What an engineer on call asks. Each answer costs about the same however long the history is."""
