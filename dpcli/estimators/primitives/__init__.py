"""What the methods are built from. Each thing stands here once."""
