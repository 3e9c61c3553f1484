"""The mouse tools. A gesture that modifies the project is one undo step."""
