"""The selector: the rule set with the fewest errors within a false-positive budget and a size limit."""
