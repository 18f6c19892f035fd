"""What an engineer on call does. Each repair is planned first, so that its size can be confirmed."""
