"""The steps by which `roles.infer` works out a new table. Each adds to one `Draft`."""
