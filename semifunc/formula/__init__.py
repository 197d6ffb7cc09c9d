"""From the text of a formula and a table to checked rows of numbers."""
