"""Itemsets over bitsets: counting, frequent and logical sets, and the choice among them."""
