"""Transactions, decisions and labels, and the rules that every route shares about them."""
