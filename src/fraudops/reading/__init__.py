"""Files and databases in, a typed table out; and the roles of its columns."""
