"""Types and ops, their meaning and their text form."""
