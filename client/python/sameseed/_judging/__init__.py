"""How the ranks of any framework decide, together, what model they hold."""
