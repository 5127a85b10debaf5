"""The forest, the methods that propose rules, and the selector."""
