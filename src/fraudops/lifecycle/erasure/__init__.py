"""`erase`: one customer, out of every copy in the workspace."""
